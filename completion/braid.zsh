#compdef braid braidd

# Offers the names in the running daemon's status: its peers, ports or apps.
_braid_names() {
    local kind=${@[-1]} expl
    local -a names=(${(f)"$(braid status 2>/dev/null | awk -v kind=$kind '
        /^Peer / && kind == "peers" { sub(":$", "", $2); print $2 }
        /^[^ ]/ { listed = ($1 == "Ports" && kind == "ports") || ($1 == "Applications" && kind == "apps"); row = 0 }
        /^  / && listed && row++ && !seen[$1]++ { print $1 }')"})
    _wanted $kind expl $kind compadd -a names
}

local curcontext=$curcontext state state_descr line
local -A opt_args
local -a help=('(- : *)'{-h,--help}'[print the usage]')

if [[ $service == braidd ]]; then
    _arguments $help '(- : *)--version[print the version]' \
        '(-c --config)'{-c,--config}'[the configuration file]:file:_files' \
        '--check[only validate the configuration]'
    return
fi

local -a commands=(
    'status:show ports, peers and their paths, cores and applications'
    'check:test every cable and every pair of hosts, and say what is wrong'
    'top:watch present rates, and what limits each'
    'rate:show or change the weight and limit of an application'
    'cores:show or change how many workers may run'
    'reload:have the daemon read its configuration and its keys again'
    'port:take a NIC out of the bond, or put it back'
    'invite:print a code that lets hosts join this cluster'
    'join:join the cluster of the host that made a code'
    'rekey:give the whole cluster a new key'
    'evict:shut hosts out of the cluster'
    'leave:make this host a cluster of one'
    'run:run a job with its NCCL, RCCL or Gloo traffic on Braid'
    'cat:join standard input and output to a stream'
    'cp:copy a file or a folder to many hosts at once'
    'perf:measure throughput and latency to a host'
    'tun:serve braid0, an IP interface over the bond'
    'plan:show how a cluster on paper would carry out a collective'
    'aggregate:sum the tensors of training jobs on this host'
    'doctor:check the host, and give a fix for each finding'
    'init:write a configuration for this host'
    'keygen:write a new key for a cluster'
    'bind:give NICs to vfio-pci, now and at every boot'
    'unbind:give NICs back to the kernel'
)
_arguments -C $help '(- : *)--version[print the version]' \
    ':command:{_describe command commands}' '*:: :->arguments' && return
[[ $state == arguments ]] || return

local -a specs nics=(/sys/class/net/*/device(N:h:t)) bound=(/sys/bus/pci/drivers/vfio-pci/*:*(N:t))
local -a dry_run=('(-n --dry-run)'{-n,--dry-run}'[check, and print what would be done]')
case $words[1] in
    status | check) specs=('--json[print JSON]') ;;
    run) specs=('--int8[send gradients in 8 bits]' '(-)*::command:_normal') ;;
    top) specs=('--interval[time between frames]:seconds' '--count[stop after this many frames]:frames') ;;
    rate) specs=(
        ':application:_braid_names apps'
        '--weight[its share of a busy bond]:weight'
        '--limit[its cap, such as 500M or 2.5G]:bits per second:(none)'
    ) ;;
    cores) specs=('--min[keep this many, even when idle]:workers' '--max[use no more than this many]:workers') ;;
    port) specs=(':action:(drain enable)' ':device:_braid_names ports') ;;
    join) specs=(':code') ;;
    evict) specs=('*:host:_braid_names peers') ;;
    cat) specs=(
        '(-l --listen :)'{-l,--listen}'[accept one stream]:service'
        ':host:_braid_names peers' ':service'
    ) ;;
    cp) specs=('--rsh[starts the receivers]:command:_command_names -e' ':source:_files' ':hosts and folder:_braid_names peers') ;;
    perf) specs=(
        ':host:_braid_names peers'
        '(:)--server[serve tests until stopped]'
        '--service[the service of the server]:service'
        '--seconds[how long to send]:seconds'
        '--streams[how many streams at once]:streams'
        '--reverse[have the server send]'
        '--json[print only a JSON report]'
    ) ;;
    tun) specs=('*--address[the address of this host on braid0]:address and prefix length') ;;
    plan) specs=(
        '--hosts[how many hosts]:number'
        '--ranks-per-host[how many ranks on each]:number'
        '--cabling[a switch, or direct cables]:cabling:(switch ring bcube)'
        '--side[hosts along each dimension of a BCube]:number'
        '--rate[of a cable, or of a host to the switch]:rate'
        '--collective[which one]:collective:(all_reduce reduce_scatter all_gather broadcast reduce)'
        '--mib[the size of the tensor]:MiB'
        '--plan[as BRAID_PLAN]:plan:(auto adaptive direct ring hierarchical pieces aggregator)'
    ) ;;
    aggregate) specs=('--service[the service to listen on]:service') ;;
    doctor) specs=('(-c --config)'{-c,--config}'[the configuration to check]:file:_files' '--json[print JSON]') ;;
    init) specs=(
        '*:NIC:compadd -a nics'
        '(-o --output)'{-o,--output}'[where to write]:file:_files'
        '--key[the key file of the cluster]:file:_files'
        '--force[replace the file if it exists]'
    ) ;;
    keygen) specs=(':file:_files') ;;
    bind) specs=('*:NIC:compadd -a nics' $dry_run '--force[also a NIC that has an address]') ;;
    unbind) specs=('*:NIC:compadd -a bound' $dry_run) ;;
esac
_arguments $help $specs

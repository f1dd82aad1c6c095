# Bash completion for braid and braidd.
# shellcheck shell=bash

# Prints the host's nics, the PCI devices that are bound to vfio-pci, or the daemon's peers, ports or apps.
_braid_names() {
    case $1 in
        nics) compgen -G '/sys/class/net/*/device' | cut -d / -f 5 && return ;;
        bound) compgen -G '/sys/bus/pci/drivers/vfio-pci/*:*' | cut -d / -f 7 && return ;;
    esac
    braid status 2>/dev/null | awk -v kind="$1" '
        /^Peer / && kind == "peers" { sub(":$", "", $2); print $2 }
        /^[^ ]/ { listed = ($1 == "Ports" && kind == "ports") || ($1 == "Applications" && kind == "apps"); row = 0 }
        /^  / && listed && row++ && !seen[$1]++ { print $1 }'
}

# Offers the lines of standard input that begin with $1. Unlike compgen -W it expands none of them,
# since other users choose their applications' names.
_braid_offer() {
    local name
    while IFS= read -r name; do
        [[ $name != "$1"* ]] || COMPREPLY+=("$(printf %q "$name")")
    done
}

_braid() {
    local typed=${COMP_LINE:0:COMP_POINT} previous=$3 command=${COMP_WORDS[1]} choices=() names=
    local word=${typed##*[[:space:]]}
    COMPREPLY=()
    ((COMP_CWORD > 1)) || command=
    if [[ $command == port ]] && ((COMP_CWORD > 2)); then command="port ACTION"; fi

    case $previous in
        -c | --config | -o | --output | --key) compopt -o default && return ;;
        --rsh) mapfile -t COMPREPLY < <(compgen -c -- "$word") && return ;;
        --limit) _braid_offer "$2" <<<none && return ;;
        --cabling) _braid_offer "$2" <<<$'switch\nring\nbcube' && return ;;
        --collective | --hosts | --mib | --plan | --ranks-per-host | --rate | --side) return ;;
        --address | --count | --interval | --listen | -l | --max | --min | --seconds | --service | --streams | --weight)
            return
            ;;
    esac
    case $command in
        '') choices=(status check top rate cores reload port invite join rekey evict leave run cat cp perf tun plan aggregate doctor init keygen bind unbind --version) ;;
        status | check) choices=(--json) ;;
        top) choices=(--interval --count) ;;
        rate) choices=(--weight --limit) names=apps ;;
        cores) choices=(--min --max) ;;
        port) choices=(drain enable) ;;
        'port ACTION') names=ports ;;
        evict) names=peers ;;
        run) choices=(--int8) && [[ $word == -* ]] || { compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- "$word") && return; } ;;
        cat) choices=(--listen) names=peers ;;
        cp) if [[ $word == -* ]]; then choices=(--rsh); else compopt -o default && return; fi ;;
        perf) choices=(--server --service --seconds --streams --reverse --json) names=peers ;;
        tun) choices=(--address) ;;
        plan) choices=(--hosts --ranks-per-host --cabling --side --rate --collective --mib --plan) ;;
        aggregate) choices=(--service) ;;
        doctor) choices=(--config --json) ;;
        init) choices=(--output --key --force) names=nics ;;
        keygen) [[ $word == -* ]] || { compopt -o default && return; } ;;
        bind) choices=(--dry-run --force) names=nics ;;
        unbind) choices=(--dry-run) names=bound ;;
    esac
    if [[ $names && $word != -* ]]; then _braid_offer "$word" < <(_braid_names "$names"); fi
    ((${#COMPREPLY[@]} > 0)) || _braid_offer "$word" < <(printf '%s\n' "${choices[@]}" --help)
    # Bash replaces only what follows the last colon, as in a PCI address.
    COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}

_braidd() {
    COMPREPLY=()
    case $3 in
        -c | --config) compopt -o default ;;
        *) _braid_offer "$2" < <(printf '%s\n' --config --check --version --help) ;;
    esac
}

complete -F _braid braid
complete -F _braidd braidd

bash_dir = get_option('datadir') / 'bash-completion' / 'completions'
install_data('braid.bash', rename: 'braid', install_dir: bash_dir)
install_symlink('braidd', pointing_to: 'braid', install_dir: bash_dir)
install_data('braid.zsh', rename: '_braid', install_dir: get_option('datadir') / 'zsh' / 'site-functions')

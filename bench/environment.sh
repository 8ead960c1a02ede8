# shellcheck shell=bash
# Puts a Python environment with the benchmark's libraries on the PATH. Sourced, after tests/postgres.sh.

# Arguments: the repository, then any further packages.
enter_python_environment() {
    local root=$1
    shift
    local directory=${CARGO_TARGET_DIR:-$root/target}/python
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    [[ -x $directory/bin/pip ]] || python3 -m venv "$directory"
    "$directory/bin/pip" install --quiet --disable-pip-version-check --requirement "$root/bench/requirements.txt" "$@"
    PATH=$directory/bin:$PATH
}

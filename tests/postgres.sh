# shellcheck shell=bash
# Installs Debian packages, and runs a throwaway PostgreSQL server. Sourced by the test, benchmark and CI scripts.

install_packages() {
    local as_root=()
    [[ $EUID == 0 ]] || as_root=(sudo)
    echo "Installing $*" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Puts initdb, postgres and psql on the PATH.
install_postgres() {
    command -v initdb >/dev/null && return
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_packages postgresql postgresql-client
    PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1):$PATH
}

# PostgreSQL refuses to run as root.
as_postgres_owner() {
    if [[ $EUID == 0 ]]; then
        setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

# Starts a server with the given options on a free loopback port, and exports POSTGRES_URL.
start_postgres() {
    local directory password port
    directory=$(mktemp -d -t gridiron-postgres-XXXXXX)
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
    echo "$password" >"$directory/password"
    [[ $EUID != 0 ]] || chown -R nobody "$directory"
    remove_postgres_on_exit "$directory"

    (cd "$directory" && as_postgres_owner initdb --pgdata=data --username=postgres --pwfile=password \
        --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync >/dev/null)
    # Another program may take a port at any moment, so the only test of a free one is to start on it.
    for port in $(shuf -i 20000-29999 -n 5); do
        if (cd "$directory" && as_postgres_owner pg_ctl start --pgdata=data --log=log --silent \
            --options="-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories= $*" {postgres_lifeline}>&-); then
            export POSTGRES_URL="postgresql://postgres:$password@127.0.0.1:$port/postgres"
            return
        fi
    done
    cat "$directory/log" >&2
    return 1
}

# The reader of this pipe sees it close however the script ends, even by kill -9.
remove_postgres_on_exit() {
    exec {postgres_lifeline}> >(
        trap '' INT HUP TERM
        read -r _ || true
        cd "$1" && { [[ ! -e data/postmaster.pid ]] || as_postgres_owner pg_ctl stop --pgdata=data --mode=immediate --silent; }
        rm -rf "$1"
    )
    postgres_remover=$!
    trap 'exec {postgres_lifeline}>&-; wait "$postgres_remover"' EXIT
}

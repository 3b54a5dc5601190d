#!/bin/sh
# With no arguments, serves MCP on stdio. `./run.sh test` runs the tests. Anything else goes to the command line.
# Stdin and stdout belong to the protocol, so nothing before an exec may touch them.
set -eu

# Prints the real path of a Python that will do. Given "wheels", only of one that the locked packages have wheels for.
probe='import os, sqlite3, sys, sysconfig
assert sys.version_info >= (3, 11) and sqlite3.sqlite_version_info >= (3, 35)
if sys.argv[1] == "wheels":
    assert sys.version_info < (3, 15) and sys.implementation.name == "cpython"
    assert not sysconfig.get_config_var("Py_GIL_DISABLED")
print(os.path.realpath(sys._base_executable))'

# Runs each Python on PATH with these arguments, until one succeeds.
# From our own folder, so that the caller's project does not choose the Python.
try_pythons() (
    cd "$source"
    set -f
    IFS=:
    for name in python3 python3.14 python3.13 python3.12 python3.11 python3.15 python; do
        for folder in $PATH; do
            [ -x "$folder/$name" ] && "$folder/$name" -I -c "$@" && exit
        done
    done
    exit 1
) </dev/null 2>/dev/null

find_python() {
    try_pythons "$probe" wheels ||
        UV_PYTHON_PREFERENCE=only-managed uv run --quiet --no-project --directory "$source" \
            --python '>=3.11,<3.15' python -I -c "$probe" wheels 2>/dev/null ||
        try_pythons "$probe" any
}

# Sets $environment to the environment of the given kind, and fails if it is not built.
is_built() {
    environment=$state/.venv/$1-${locks%% *}
    [ -f "$environment/ready" ] && [ -x "$environment/bin/python" ]
}

build() {
    if python=$(find_python); then
        "$python" -I "$source/history_mcp/core/environment.py" "$environment"
        return
    fi
    if old=$(try_pythons 'import sqlite3, sys; assert sys.version_info >= (3, 11); print(sqlite3.sqlite_version)'); then
        echo "history-mcp: Python here has SQLite $old, and 3.35 is needed; install uv, which fetches a Python that has it."
    else
        echo "history-mcp: there is no Python 3.11 or newer (with sqlite3) on PATH; install one, or install uv."
    fi
    exit 2
} </dev/null >&2

has_client() {
    case " $* " in *" --http "* | *" --help "* | *" -h "*) return 1 ;; esac
    [ "$1" = serve ] && [ ! -t 0 ]
}

# This is Git Bash, MSYS2 or Cygwin. What follows builds environments for Linux and macOS only.
case ${MSYSTEM:+msys}${OSTYPE-} in msys* | cygwin*)
    echo "history-mcp: run.sh does not run on Windows; in this folder, run \`py -m pip install .\` and then \`py -m history_mcp setup\`." >&2
    exit 2
esac

script=$0
case $script in /*) ;; *) script=./$script ;; esac
while [ -L "$script" ]; do
    target=$(readlink "$script")
    case $target in /*) script=$target ;; *) script=${script%/*}/$target ;; esac
done
source=$(CDPATH='' cd -P "${script%/*}/" && pwd)

state=${HISTORY_MCP_RUN_DIR:-$source}
case $state in /*) ;; *) state=$PWD/$state ;; esac
if [ "$state" = "$source" ] && [ ! -w "$source" ]; then
    state=${XDG_CACHE_HOME:-$HOME/.cache}/history-mcp
fi

# New locks get a new environment, so an update never changes packages under a running server.
locks=$(cat "$source"/requirements/*.txt | cksum)
unset PYTHONHOME
export HISTORY_MCP_SOURCE="$source" HISTORY_MCP_DEFAULT_INDEX="$state/index"
[ $# -gt 0 ] || set -- serve

if ! is_built server; then
    # A client does not wait for an install, so another program answers it meanwhile.
    if has_client "$@" && python=$(try_pythons 'import sys; assert sys.version_info >= (3, 9); print(sys.executable)'); then
        exec "$python" -IS "$source/history_mcp/server/standby.py" "$source/run.sh" "$@"
    fi
    build
fi

if [ "$1" = test ]; then
    shift
    is_built test || build
    ln -sfn "${environment##*/}" "$state/.venv/test"
    cd "$source"
    [ $# -gt 0 ] || set -- --numprocesses auto --maxprocesses 4
    exec "$environment/bin/python" -m pytest "$@"
fi
exec "$environment/bin/python" -P -m history_mcp "$@"

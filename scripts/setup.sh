# Sourced by the other scripts. `setup_venv [EXTRA]` makes .venv, installs the project in it with
# that extra, and puts it first on PATH. It installs nothing while pyproject.toml is unchanged.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

find_python() {
    local python
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "Python 3.11 or later is needed; install it, or name it in PYTHON" >&2
    return 1
}

setup_venv() {
    local extra="${1:-}" venv="$ROOT/.venv" python wanted
    local stamp="$venv/.installed-${extra:-base}"
    if [ ! -x "$venv/bin/pip" ]; then
        python="$(find_python)" || return
        "$python" -m venv "$venv" >&2 || return
    fi
    wanted="$ROOT $(cksum <"$ROOT/pyproject.toml")"
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $venv" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable "$ROOT${extra:+[$extra]}" >&2 || return
        echo "$wanted" >"$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}

# `start_broker PYTHON FOLDER` sets `broker` to its process, for the caller to end, and `address`.
start_broker() {
    mkfifo "$2/address"
    echo "Starting Apache Kafka" >&2
    "$1" "$ROOT/scripts/broker" >"$2/address" &
    broker=$!
    read -r address <"$2/address"
}

# obp pins an old Python and old libraries, so it goes in a folder of its own, without them.
setup_obp() {
    export PYTHONPATH="$ROOT/.venv/obp"
    [ -d "$PYTHONPATH/obp" ] || "$ROOT/.venv/bin/pip" install --quiet --disable-pip-version-check \
        --no-deps --ignore-requires-python --target "$PYTHONPATH" obp==0.5.7 >&2
}

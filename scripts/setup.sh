# Sourced by the other scripts. `setup_venv [EXTRA]` makes .venv, installs the project in it with
# that extra, and puts it first on PATH. It installs nothing while pyproject.toml is unchanged.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
}

find_python() {
    local python
    for python in ${PYTHON:-"python$(cat "$ROOT/.python-version")" python3 python3.15}; do
        if is_recent "$python"; then
            echo "$python"
            return
        fi
    done
    echo "Python 3.14 or later is needed; install it, or name it in PYTHON" >&2
    return 1
}

setup_venv() {
    local extra="${1:-}" venv="$ROOT/.venv" python wanted
    local stamp="$venv/.installed-${extra:-base}"
    if [ ! -x "$venv/bin/pip" ] || ! is_recent "$venv/bin/python"; then
        python="$(find_python)" || return
        "$python" -m venv --clear "$venv" >&2 || return
    fi
    wanted="$ROOT $(cksum <"$ROOT/pyproject.toml")"
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $venv" >&2
        # On a Python that these have no wheel for, fail now and not after a long build.
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --only-binary vowpalwabbit,atheris \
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

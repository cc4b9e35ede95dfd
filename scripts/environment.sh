# Sourced by start and test: makes .venv, and installs the tested versions into it when they have changed.

root=$(cd "$(dirname "$0")/.." && pwd)
python="$root/.venv/bin/python"

fail() {
    echo "crossfade: $1" >&2
    exit 2
}

make_venv() {
    for candidate in python3 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -m venv --clear "$root/.venv" >&2 ||
                fail "Could not make .venv. On Debian or Ubuntu, install python3-venv."
            return
        fi
    done
    fail "Python 3.11 or newer is needed, and none is on the PATH."
}

# install NAME EXTRAS
install() {
    stamp="$root/.venv/installed-$1"
    # The folder is part of it, since an editable install does not survive a move.
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    if [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    "$python" -m pip --version >/dev/null 2>&1 || make_venv
    echo "Installing into .venv. The first time, this takes a few minutes." >&2
    "$python" -m pip install --constraint "$root/constraints.txt" --editable "$root$2" >&2 ||
        fail "The install failed, for the reason above. Run this again to go on from there."
    echo "$wanted" >"$stamp"
}

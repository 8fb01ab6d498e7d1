# Sourced by the other scripts: `set_up EXTRAS` installs the project into .venv, unless it is there and current.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="$ROOT/.venv"

set_up() {
    local stamp="$VENV/installed-$1" wanted python
    wanted="$(cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt" | cksum) $ROOT"
    if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then return; fi
    if [ ! -x "$VENV/bin/pip" ]; then
        for python in ${PYTHON:-python3 python3.13 python3.12 python3.11 python} ""; do
            if [ -z "$python" ]; then
                echo "error: this needs Python 3.11 or later. Set PYTHON to one." >&2
                exit 2
            fi
            if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
        done
        "$python" -m venv "$VENV" >&2
    fi
    echo "Installing into .venv. The first time takes a few minutes." >&2
    "$VENV/bin/python" -m pip install --quiet --quiet --no-compile --constraint "$ROOT/constraints.txt" --editable "$ROOT[$1]" >&2 || exit 2
    # On every core, where pip would use one. As with pip, a package's file that does not compile is no error.
    "$VENV/bin/python" -W ignore -m compileall -qq -j 0 "$VENV/lib" "$ROOT/phoenix_trace_evals" "$ROOT/evaluators" || true
    echo "$wanted" >"$stamp"
}

# Sourced by the launchers, which set $root. `set_up FILE` installs those requirements unless that is done.
set_up() {
    stamp="$root/.venv/$1.done"
    if [ -f "$stamp" ] && [ ! "$root/$1" -nt "$stamp" ] && [ ! "$root/pyproject.toml" -nt "$stamp" ]; then
        read -r made_in <"$stamp"
        [ "$made_in" = "$root" ] && return
    fi
    for python in python3 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" "$root/scripts/install.py" "$1" >&2
            # The requirements for development include the others.
            echo "$root" | tee "$stamp" >"$root/.venv/requirements.txt.done"
            return
        fi
    done
    echo "wired-analytics needs Python 3.11 or later on the PATH." >&2
    exit 2
}

#!/usr/bin/env bash
# Installs fewsweep on a node, given `head` or `worker`. Workers get the versions that the head resolved.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
venv=~/fewsweep-venv versions=~/fewsweep-versions.txt

[ -d "$venv" ] || python3 -m venv "$venv"
if [ "$1" = head ]; then
  "$venv/bin/pip" install --quiet --editable "$project[aws]"
  "$venv/bin/pip" list --format=freeze --exclude-editable >"$versions"
else
  "$venv/bin/pip" install --quiet --constraint "$versions" --editable "$project[aws]"
fi

# Ray's launcher calls `ray` and `python` by name, in a shell that reads ~/.bashrc.
activate="source $venv/bin/activate"
grep -qsxF "$activate" ~/.bashrc || echo "$activate" >>~/.bashrc

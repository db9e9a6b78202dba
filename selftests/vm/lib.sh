# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths and helpers shared by the scripts of the rig.

VM=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck disable=SC2034 # Used by the scripts that source this.
TOP=$(realpath "$VM/../..")
export HORNET_CACHE=${HORNET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hornet}
# shellcheck disable=SC2034
ROOT=$HORNET_CACHE/root-trixie

say() { echo "rig: $*" >&2; }
die() { say "$*"; exit 125; }

# Run the calling script again inside the private root, unless it is there.
enter_root() {
	[[ -n ${HORNET_IN_ROOT:-} ]] || exec "$VM/root" "$(realpath "$0")" "$@"
}

# choose_kernel NAME|BUILD_DIR: before enter_root, which must mount a build folder.
choose_kernel() {
	case $1 in
	host | 6.1 | 6.12 | newest | debug | native | native-debug) ;;
	*) [[ ! -d $1 ]] || export HORNET_KERNEL_TREE=${HORNET_KERNEL_TREE:-$(realpath "$1")} ;;
	esac
}

# quietly COMMAND...: show the command's output only if it fails.
quietly() {
	local log status=0
	log=$(mktemp)
	"$@" >"$log" 2>&1 </dev/null || status=$?
	((status == 0)) || tail -n 60 "$log" >&2
	rm -f "$log"
	return "$status"
}

# locked NAME COMMAND...: one at a time among all users of the cache.
locked() {
	local name=$1
	shift
	(flock 9 && "$@") 9>"$HORNET_CACHE/$name.lock"
}

install_packages() {
	say "installing into the private root: $*"
	quietly apt-get update &&
		DEBIAN_FRONTEND=noninteractive quietly apt-get install -y --no-install-recommends "$@" &&
		apt-get clean
}

# need PACKAGE[/SUITE]...: install what the private root lacks.
need() {
	local package missing=()
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "${package%/*}" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]} == 0)) || locked apt install_packages "${missing[@]}" ||
		die "could not install ${missing[*]}"
}

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Plain Debian roots, kept in the cache, in which packages are built and installed.

# shellcheck source=selftests/vm/lib.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/lib.sh"

suite_of() {
	case $1 in
	12) echo bookworm ;;
	13) echo trixie ;;
	*) die "no Debian release called '$1': choose 12 or 13" ;;
	esac
}

# bootstrap FOLDER RELEASE PACKAGE...: make a root there, unless there is one.
bootstrap() {
	local folder=$1 release=$2 suite IFS=,
	[[ ! -d $folder ]] || return 0
	shift 2
	suite=$(suite_of "$release") || return
	say "making a Debian $release root in $folder"
	rm -rf "$folder.new"
	mkdir -p "$folder.new"
	quietly mmdebstrap --mode=root --variant=apt --dpkgopt=force-unsafe-io --include="$*" \
		--skip=cleanup/apt/lists "$suite" "$folder.new" && mv "$folder.new" "$folder"
}

# within FOLDER COMMAND...: run it in that root, where no service starts.
within() {
	# shellcheck disable=SC2016 # For the inner shell.
	DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 unshare --mount sh -ec '
		mount --bind "$0" "$0"
		mount --rbind /dev "$0/dev"
		mount --rbind /proc "$0/proc"
		exec chroot "$0" "$@"' "$@"
}

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the scripts that make and change an image share.

IMAGE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=selftests/vm/lib.sh
source "$IMAGE/../selftests/vm/lib.sh"

say() { echo "image: $*" >&2; }
die() { say "$*"; exit 1; }

# Firmware starts the first from a disk for which it has no boot entry. Only "disk" reads the second.
# shellcheck disable=SC2034 # Used by the scripts that source this.
BOOT_FILE=::EFI/BOOT/BOOTX64.EFI RECORD_FILE=::hornet.json

# partition DISK NAME: print its offset and size, in bytes.
partition() {
	sfdisk --dump "$1" 2>/dev/null | tr -d , | sed 's/= */=/g' | awk -v name="name=\"$2\"" '
		$1 == "sector-size:" { sector = $2 }
		$NF == name { printf "%.0f %.0f\n", substr($3, 7) * sector, substr($4, 6) * sector; found++ }
		END { exit found != 1 }'
}

# esp DISK: print its ESP, as mtools names it.
esp() {
	local place
	place=$(partition "$1" hornet-boot) && echo "$1@@${place% *}"
}

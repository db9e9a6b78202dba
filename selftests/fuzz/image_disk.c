// SPDX-License-Identifier: GPL-2.0
/* An image's partitions: the heads of two slots, the configuration's value, and a snapshot. */
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image/provision.h"
#include "image/snapshot.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

#define SLOT_SIZE	(2 * SLOT_HEAD_SIZE)

static struct provision provision;
static struct error err;

static void as_slots(const u8 *data, size_t size)
{
	struct slots slots = { .fd = memfd_create("disk", 0), .size = 2 * SLOT_SIZE };
	struct text name;

	if (ftruncate(slots.fd, slots.size) || pwrite(slots.fd, data, size / 2, 0) < 0 ||
	    pwrite(slots.fd, data + size / 2, size / 2, SLOT_SIZE) < 0)
		abort();
	/* The fuzzer cannot make a tag. */
	if (!provision_read(&provision, &slots, &err) || slots_name(&slots, &name, &err) < 0)
		abort();
	close(slots.fd);
}

static int remove_one(const char *path, const struct stat *info __always_unused,
		      int type __always_unused, struct FTW *place __always_unused)
{
	return remove(path);
}

static void as_snapshot(const u8 *data, size_t size)
{
	char top[] = "/tmp/image_disk.XXXXXX", state[sizeof(top) + 8];

	if (!mkdtemp(top))
		abort();
	snprintf(state, sizeof(state), "%s/state", top);
	if (folder_make(state, &err))
		abort();
	snapshot_restore(state, data, size, &err);
	/* Nothing may have been made beside it. */
	if (nftw(state, remove_one, 8, FTW_DEPTH | FTW_PHYS) || rmdir(top))
		abort();
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	as_slots(data, size);
	as_snapshot(data, size);
	if (!provision_parse(&provision, data, size, &err) &&
	    provision.settings_len + provision.approval_len > size)
		abort();
	return 0;
}

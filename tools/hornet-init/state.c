// SPDX-License-Identifier: GPL-2.0
/* The state folder lives in memory. The disk has its snapshots, under the vault's key. */
#include <fcntl.h>

#include "image/snapshot.h"
#include "init.h"

#define KEY_LABEL	"hornet image state 1 "
#define SAVE_MS		10000
/* A large state waits longer, so that on average the disk gets at most 1 MB a second. */
#define BYTES_PER_MS	1000

static struct slots slots;
static u8 key[SLOTS_KEY_LEN], saved_stamp[DIGEST_LEN];
static bool is_open;
static s64 due_ms;

/* One release key approves images of every role, and none is to take over another's node. */
static void derive_key(const u8 vault_key[VAULT_KEY_LEN])
{
	char label[sizeof(KEY_LABEL) + sizeof(image.role_name)];
	size_t len = stpcpy(stpcpy(label, KEY_LABEL), image.role_name) - label;

	crypto_auth_hmacsha256(key, (const u8 *)label, len, vault_key);
}

static int open_vault(struct tpm *tpm, bool may_create, struct error *err)
{
	static const char *const outcomes[] = {
		[VAULT_OPENED] = "opened the vault",
		[VAULT_RESEALED] = "opened the vault, and shut earlier generations out of it",
		[VAULT_CREATED] = "made a vault",
	};
	const struct release release = {
		image.release_key, image.generation, image.provision.approval,
		image.provision.approval_len,
	};
	u8 vault_key[VAULT_KEY_LEN];
	int ret;

	say("asking the TPM for the state's key");
	ret = vault_open(tpm, &release, may_create, vault_key, err);
	if (ret < 0)
		return ret;
	say("%s", outcomes[ret]);
	derive_key(vault_key);
	explicit_bzero(vault_key, sizeof(vault_key));
	return 0;
}

/* The disk comes first: if power fails between the two, an empty one gets a new vault. */
static int start_afresh(struct tpm *tpm, struct error *err)
{
	int ret;

	say("discarding the state, as the configuration says");
	ret = slots_erase(&slots, err) ?: open_vault(tpm, true, err);
	return ret != -EACCES ? ret : vault_erase(tpm, err) ?: open_vault(tpm, true, err);
}

int state_open(struct tpm *tpm, struct error *err)
{
	struct bytes snapshot = {};
	struct text name;
	int used, ret;

	used = machine_open_partition(STATE_PARTITION, O_RDWR, &slots, err) ?:
	       slots_name(&slots, &name, err);
	if (used < 0)
		return used;
	ret = open_vault(tpm, !used, err) ?: (used ? slots_read(&slots, key, &snapshot, err) : 0);
	if (ret == -EACCES || ret == -ENOENT || ret == -EBADMSG || ret == -EPROTO) {
		/* By name, so that a line which is left in the file can do no harm later. */
		if (!strcmp(image.settings.discard.s, name.s))
			ret = start_afresh(tpm, err);
		else
			say("as a last resort, \"[state] discard = %s\" destroys this node and makes a new one",
			    name.s);
		snapshot.len = 0;
	} else if (!ret && slots.damaged) {
		say("warning: the newest copy of the state is damaged; using the one before");
	}
	ret = ret ?: snapshot_restore(image.layout.state, snapshot.data, snapshot.len, err);
	bytes_free(&snapshot);
	if (ret)
		error_prefix(err, "cannot unseal the state");
	is_open = !ret;
	return ret;
}

int state_save(struct error *err)
{
	const char *path = image.layout.state;
	struct bytes snapshot = {};
	u8 stamp[DIGEST_LEN];
	int ret;

	if (!is_open || (!snapshot_stamp(path, stamp, err) && !memcmp(stamp, saved_stamp, DIGEST_LEN)))
		return 0;
	/* With every writer paused, the files are as a crash would leave them, which SQLite survives. */
	ret = process_freeze(err) ?: snapshot_stamp(path, stamp, err) ?:
	      snapshot_take(path, slots_capacity(&slots), &snapshot, err);
	process_thaw();
	ret = ret ?: slots_write(&slots, key, &snapshot, err);
	due_ms = monotonic_ms() + MAX(SAVE_MS, (s64)snapshot.len / BYTES_PER_MS);
	bytes_free(&snapshot);
	if (ret)
		error_prefix(err, "cannot save the state");
	else
		memcpy(saved_stamp, stamp, DIGEST_LEN);
	return ret;
}

void state_tick(void)
{
	struct error err;

	if (monotonic_ms() >= due_ms && state_save(&err))
		say("error: %s", err.text);
}

void state_close(void)
{
	is_open = false;
	explicit_bzero(key, sizeof(key));
}

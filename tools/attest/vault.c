// SPDX-License-Identifier: GPL-2.0
/*
 * The key is in one of two NV indices, and in both only while it moves to a later
 * generation. The TPM's owner can define and remove indices at will, but can neither read
 * nor write one that has the vault's attributes and policy. So an index is believed only
 * if it has exactly those, and the TPM says that it has been written.
 *
 * The policy names no command, so no session that meets it has the ADMIN role that
 * TPM2_NV_ChangeAuth needs. No approved image writes the key to any other index.
 */
#include <tss2/tss2_mu.h>

#include "approval.h"
#include "vault.h"

/* In the range that the TCG leaves to the owner. */
#define FIRST_INDEX	0x01a04e00
#define SLOTS		2
#define ATTRIBUTES	(TPMA_NV_POLICYREAD | TPMA_NV_POLICYWRITE | TPMA_NV_NO_DA)
/* A policy is a hash, so its generation is found by trying this many on either side. */
#define SEARCH_WIDTH	1024

enum slot_state {
	SLOT_FREE,
	SLOT_UNWRITTEN,
	SLOT_FULL,	/* an image of our release key wrote it, under this firmware */
	SLOT_LOCKED,	/* it looks like a vault, but has some other policy */
	SLOT_FOREIGN,
};

struct slot {
	TPM2_HANDLE index;
	ESYS_TR handle;
	enum slot_state state;
	u32 generation;
};

/* The TPM's receipt for a signature of the release key. */
struct permit {
	u32 generation;
	TPMT_TK_VERIFIED ticket;
};

struct vault {
	struct tpm *tpm;
	struct error *err;
	struct release_key release_key;
	struct approval approval;
	struct measurement measured;
	struct permit own;
	ESYS_TR session;
	struct slot slots[SLOTS];
};

static TPMS_NV_PUBLIC public_area(const struct vault *vault, TPM2_HANDLE index, u32 generation)
{
	TPM2B_NONCE reference = generation_reference(generation);
	struct policy policy;

	policy_authorize(&policy, &vault->release_key.name, &reference);
	policy_pcr(&policy, PCRS_FIRMWARE, vault->measured.firmware);
	return (TPMS_NV_PUBLIC) {
		.nvIndex = index,
		.nameAlg = TPM2_ALG_SHA256,
		.attributes = ATTRIBUTES,
		.authPolicy = tpm_digest(policy.digest),
		.dataSize = VAULT_KEY_LEN,
	};
}

/*
 * An index's name is the hash of its whole public area. It is also what the session's HMAC
 * covers, so the index that is read later is the one that was checked here.
 */
static bool is_named(const TPMS_NV_PUBLIC *area, const TPM2B_NAME *name)
{
	u8 marshalled[sizeof(*area)];
	TPM2B_NAME expected;
	size_t len = 0;

	if (Tss2_MU_TPMS_NV_PUBLIC_Marshal(area, marshalled, sizeof(marshalled), &len))
		return false;
	expected = tpm_name(marshalled, len);
	return name->size == expected.size && !memcmp(name->name, expected.name, name->size);
}

static void classify(const struct vault *vault, struct slot *slot, const TPMS_NV_PUBLIC *found,
		     const TPM2B_NAME *name)
{
	s64 own = vault->approval.generation;

	for (s64 generation = MAX(own - SEARCH_WIDTH, 1);
	     generation <= MIN(own + SEARCH_WIDTH, UINT32_MAX); generation++) {
		TPMS_NV_PUBLIC area = public_area(vault, slot->index, generation);

		area.attributes |= TPMA_NV_WRITTEN;
		if (is_named(&area, name)) {
			slot->state = SLOT_FULL;
			slot->generation = generation;
			return;
		}
	}
	if ((found->attributes & ~TPMA_NV_WRITTEN) != ATTRIBUTES || found->dataSize != VAULT_KEY_LEN)
		slot->state = SLOT_FOREIGN;
	else
		slot->state = found->attributes & TPMA_NV_WRITTEN ? SLOT_LOCKED : SLOT_UNWRITTEN;
}

/* The handle stays ESYS_TR_NONE if there is no such index. */
static int slot_find(struct tpm *tpm, struct slot *slot, struct error *err)
{
	ESYS_TR handle;
	TSS2_RC rc = Esys_TR_FromTPMPublic(tpm->esys, slot->index, ESYS_TR_NONE, ESYS_TR_NONE,
					   ESYS_TR_NONE, &handle);

	slot->handle = rc ? ESYS_TR_NONE : handle;
	return tpm_cause(rc) == TPM2_RC_HANDLE ? 0 : tpm_check(rc, "look for the vault", err);
}

static int slot_examine(struct vault *vault, struct slot *slot)
{
	ESYS_CONTEXT *esys = vault->tpm->esys;
	TPM2B_NV_PUBLIC *found = NULL;
	TPM2B_NAME *name = NULL;
	int ret = slot_find(vault->tpm, slot, vault->err);
	TSS2_RC rc;

	if (ret || slot->handle == ESYS_TR_NONE)
		return ret;
	rc = Esys_NV_ReadPublic(esys, slot->handle, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &found,
				NULL) ?: Esys_TR_GetName(esys, slot->handle, &name);
	if (!rc)
		classify(vault, slot, &found->nvPublic, name);
	Esys_Free(found);
	Esys_Free(name);
	return tpm_check(rc, "describe the vault", vault->err);
}

static int slot_remove(struct tpm *tpm, struct slot *slot, struct error *err)
{
	TSS2_RC rc;

	if (slot->handle == ESYS_TR_NONE)
		return 0;
	rc = Esys_NV_UndefineSpace(tpm->esys, ESYS_TR_RH_OWNER, slot->handle, ESYS_TR_PASSWORD,
				   ESYS_TR_NONE, ESYS_TR_NONE);
	if (!rc)
		*slot = (struct slot) { .index = slot->index, .handle = ESYS_TR_NONE };
	return tpm_check_owner(rc, "remove a vault", err);
}

static void slot_close(struct tpm *tpm, struct slot *slot)
{
	if (slot->handle != ESYS_TR_NONE)
		Esys_TR_Close(tpm->esys, &slot->handle);
}

static int refuse_slot(const struct vault *vault, const struct slot *slot)
{
	if (slot->state == SLOT_LOCKED)
		return error_set(vault->err, -EACCES,
				 "the firmware has changed since the vault was made, or an image with another release key made it");
	return error_set(vault->err, -EACCES, "the TPM's NV index %#x holds something that is not a vault",
			 slot->index);
}

/* These checks only find the words. It is the TPM that keeps other images out. */
static int read_approval(struct vault *vault, const struct release *release)
{
	struct approval *approval = &vault->approval;
	struct error *err = vault->err;
	int ret;

	if (!release->approval_len)
		return error_set(err, -EACCES, "this image is not approved: it has no approval");
	ret = release->approval_len > APPROVAL_MAX ? -EFBIG :
	      store_parse(release->approval, release->approval_len, approval_from_json, approval, err);
	if (ret)
		return error_set(err, -EACCES, "this image is not approved: its approval is %s",
				 ret == -EPROTO ? "in a later format" : "damaged");
	if (memcmp(approval->release_key, vault->release_key.id, DIGEST_LEN) != 0)
		return error_set(err, -EACCES, "the approval is by another release key, %s",
				 hex_text(approval->release_key, DIGEST_LEN).s);
	if (memcmp(approval->measurement, vault->measured.image, DIGEST_LEN) != 0)
		return error_set(err, -EACCES,
				 "the approval is for another image, %s; this one measures %s",
				 hex_text(approval->measurement, DIGEST_LEN).s,
				 hex_text(vault->measured.image, DIGEST_LEN).s);
	if (approval->generation != release->generation)
		return error_set(err, -EACCES,
				 "the approval is for another image, of generation %u; this one is of %u",
				 approval->generation, release->generation);
	return 0;
}

static int get_permit(struct vault *vault, u32 generation, struct permit *permit)
{
	TPM2B_DIGEST digest = approval_digest(&vault->approval, generation);
	ESYS_CONTEXT *esys = vault->tpm->esys;
	TPMT_TK_VERIFIED *ticket = NULL;
	TPMT_SIGNATURE signature;
	ESYS_TR key;
	TSS2_RC rc;

	if (!approval_signature(&vault->approval, generation, &signature))
		return error_set(vault->err, -EACCES,
				 "the vault is of generation %u, and this image is approved only for those since %u",
				 generation, vault->approval.generation - vault->approval.count + 1);
	/* A key in the null hierarchy would get an empty ticket. */
	rc = Esys_LoadExternal(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, NULL,
			       &vault->release_key.public, ESYS_TR_RH_OWNER, &key);
	if (rc)
		return tpm_check(rc, "load the release key", vault->err);
	rc = Esys_VerifySignature(esys, key, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &digest,
				  &signature, &ticket);
	tpm_flush(vault->tpm, &key);
	if (!rc)
		*permit = (struct permit) { generation, *ticket };
	Esys_Free(ticket);
	if (tpm_cause(rc) == TPM2_RC_SIGNATURE)
		return error_set(vault->err, -EACCES,
				 "this image is not approved: the release key did not sign its approval");
	return tpm_check(rc, "check the approval", vault->err);
}

static int start_session(struct vault *vault)
{
	ESYS_TR salt_key;
	int ret;

	/* The null hierarchy never has a password. */
	ret = tpm_make_primary(vault->tpm, ESYS_TR_RH_NULL, &salt_key, vault->err) ?:
	      tpm_start_session(vault->tpm, salt_key, TPM2_SE_POLICY, &vault->session, vault->err);
	tpm_flush(vault->tpm, &salt_key);
	return ret;
}

/* It holds for one command. */
static TSS2_RC meet_policy(struct vault *vault, const struct permit *permit, TPMA_SESSION way)
{
	TPM2B_DIGEST approved = tpm_digest(approved_policy(&vault->approval).digest);
	TPM2B_NONCE reference = generation_reference(permit->generation);
	struct tpm *tpm = vault->tpm;
	ESYS_TR session = vault->session;

	return Esys_PolicyRestart(tpm->esys, session, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE) ?:
	       tpm_meet_pcrs(tpm, session, PCRS_IMAGE) ?:
	       Esys_PolicyAuthorize(tpm->esys, session, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
				    &approved, &reference, &vault->release_key.name, &permit->ticket) ?:
	       tpm_meet_pcrs(tpm, session, PCRS_FIRMWARE) ?:
	       tpm_conceal(tpm, session, way);
}

static int slot_read(struct vault *vault, const struct slot *slot, u8 key[VAULT_KEY_LEN])
{
	struct permit permit = vault->own;
	TPM2B_MAX_NV_BUFFER *data = NULL;
	int tries = POLICY_TRIES, ret;
	TSS2_RC rc;

	if (slot->generation != permit.generation) {
		ret = get_permit(vault, slot->generation, &permit);
		if (ret)
			return ret;
	}
	do {
		rc = meet_policy(vault, &permit, TPMA_SESSION_ENCRYPT) ?:
		     Esys_NV_Read(vault->tpm->esys, slot->handle, slot->handle, vault->session,
				  ESYS_TR_NONE, ESYS_TR_NONE, VAULT_KEY_LEN, 0, &data);
	} while (rc == TPM2_RC_PCR_CHANGED && --tries);
	if (rc)
		return tpm_check(rc, "read the vault", vault->err);
	memcpy(key, data->buffer, VAULT_KEY_LEN);
	explicit_bzero(data, sizeof(*data));
	Esys_Free(data);
	return 0;
}

static int slot_define(struct vault *vault, struct slot *slot)
{
	TPM2B_NV_PUBLIC public = {
		.nvPublic = public_area(vault, slot->index, vault->own.generation),
	};
	ESYS_TR handle;
	TSS2_RC rc;

	rc = Esys_NV_DefineSpace(vault->tpm->esys, ESYS_TR_RH_OWNER, ESYS_TR_PASSWORD, ESYS_TR_NONE,
				 ESYS_TR_NONE, NULL, &public, &handle);
	if (!rc)
		*slot = (struct slot) { slot->index, handle, SLOT_UNWRITTEN, vault->own.generation };
	return tpm_check_owner(rc, "make a vault", vault->err);
}

static int slot_write(struct vault *vault, const struct slot *slot, const u8 key[VAULT_KEY_LEN])
{
	TPM2B_MAX_NV_BUFFER data = { .size = VAULT_KEY_LEN };
	int tries = POLICY_TRIES;
	TSS2_RC rc;

	memcpy(data.buffer, key, VAULT_KEY_LEN);
	do {
		rc = meet_policy(vault, &vault->own, TPMA_SESSION_DECRYPT) ?:
		     Esys_NV_Write(vault->tpm->esys, slot->handle, slot->handle, vault->session,
				   ESYS_TR_NONE, ESYS_TR_NONE, &data, 0);
	} while (rc == TPM2_RC_PCR_CHANGED && --tries);
	explicit_bzero(&data, sizeof(data));
	return tpm_check_owner(rc, "write the vault", vault->err);
}

/* Put @key in the place of what @slot held, and see that it can be had back. */
static int slot_fill(struct vault *vault, struct slot *slot, const u8 key[VAULT_KEY_LEN])
{
	u8 stored[VAULT_KEY_LEN];
	int ret;

	ret = slot_remove(vault->tpm, slot, vault->err) ?: slot_define(vault, slot) ?:
	      slot_write(vault, slot, key) ?: slot_read(vault, slot, stored);
	if (!ret && sodium_memcmp(stored, key, VAULT_KEY_LEN))
		ret = error_set(vault->err, -EIO, "the TPM did not keep the vault's key");
	explicit_bzero(stored, sizeof(stored));
	return ret;
}

static bool is_ours(const struct slot *slot)
{
	return slot->state != SLOT_LOCKED && slot->state != SLOT_FOREIGN;
}

static int create(struct vault *vault, bool may_create, u8 key[VAULT_KEY_LEN])
{
	for (int i = 0; i < SLOTS; i++)
		if (!is_ours(&vault->slots[i]))
			return refuse_slot(vault, &vault->slots[i]);
	if (!may_create)
		return error_set(vault->err, -ENOENT,
				 "the TPM has no vault: it is another TPM, or has been cleared");
	randombytes_buf(key, VAULT_KEY_LEN);
	return start_session(vault) ?: slot_remove(vault->tpm, &vault->slots[1], vault->err) ?:
	       slot_fill(vault, &vault->slots[0], key) ?: VAULT_CREATED;
}

/* The caller gets the key only once no earlier generation can. */
static int take_over(struct vault *vault, struct slot *newest, struct slot *other,
		     u8 key[VAULT_KEY_LEN])
{
	bool moves = newest->generation < vault->own.generation;
	struct slot *stale = moves ? newest : other;
	struct error ignored;
	int ret;

	if (newest->generation > vault->own.generation)
		return error_set(vault->err, -EACCES,
				 "an image of a later generation, %u, has been here; this one is of %u",
				 newest->generation, vault->own.generation);
	if (moves && !is_ours(other))
		return refuse_slot(vault, other);
	ret = start_session(vault) ?: slot_read(vault, newest, key);
	if (!ret && moves)
		ret = slot_fill(vault, other, key);
	if (ret)
		return ret;
	if (stale->state == SLOT_FULL)
		return slot_remove(vault->tpm, stale, vault->err) ?: VAULT_RESEALED;
	/* It holds nothing, so it is no reason to stay down. */
	if (stale->state == SLOT_UNWRITTEN)
		slot_remove(vault->tpm, stale, &ignored);
	return VAULT_OPENED;
}

static int open_or_create(struct vault *vault, bool may_create, u8 key[VAULT_KEY_LEN])
{
	struct slot *slots = vault->slots;
	/* Only a full slot has a generation yet. */
	int newest = slots[1].generation > slots[0].generation;

	if (slots[newest].state != SLOT_FULL)
		return create(vault, may_create, key);
	return take_over(vault, &slots[newest], &slots[!newest], key);
}

int vault_open(struct tpm *tpm, const struct release *release, bool may_create,
	       u8 key[VAULT_KEY_LEN], struct error *err)
{
	struct vault vault = { .tpm = tpm, .err = err, .session = ESYS_TR_NONE };
	struct registers registers;
	int ret;

	for (int i = 0; i < SLOTS; i++)
		vault.slots[i] = (struct slot) { .index = FIRST_INDEX + i, .handle = ESYS_TR_NONE };
	ret = release_key_parse(&vault.release_key, release->key, err) ?:
	      tpm_read_registers(tpm, &registers, err);
	if (ret)
		return ret;
	vault.measured = measurement_of(&registers);
	ret = read_approval(&vault, release) ?: get_permit(&vault, release->generation, &vault.own) ?:
	      slot_examine(&vault, &vault.slots[0]) ?: slot_examine(&vault, &vault.slots[1]) ?:
	      open_or_create(&vault, may_create, key);

	tpm_flush(tpm, &vault.session);
	for (int i = 0; i < SLOTS; i++)
		slot_close(tpm, &vault.slots[i]);
	if (ret < 0)
		explicit_bzero(key, VAULT_KEY_LEN);
	return ret;
}

int vault_erase(struct tpm *tpm, struct error *err)
{
	int ret = 0;

	for (int i = 0; i < SLOTS && !ret; i++) {
		struct slot slot = { .index = FIRST_INDEX + i };

		ret = slot_find(tpm, &slot, err) ?: slot_remove(tpm, &slot, err);
		slot_close(tpm, &slot);
	}
	return ret;
}

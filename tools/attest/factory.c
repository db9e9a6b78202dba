// SPDX-License-Identifier: GPL-2.0
#include <openssl/err.h>
#include <openssl/x509.h>
#include <tss2/tss2_mu.h>

#include "endorsement.h"
#include "factory.h"

#define EK_HANDLE	0x81010001
#define NV_CERTIFICATE	0x01c00002
#define NV_NONCE	0x01c00003
#define NV_TEMPLATE	0x01c00004
#define NV_CHAIN_FIRST	0x01c00100
#define NV_CHAIN_LAST	0x01c001ff

/* Every TPM reads this much at once. */
#define NV_PIECE	512
/* The rest of an offer is its attestation key, and lengths. */
#define STORED_MAX	(OFFER_MAX - 256)

/* Template L-1. Its policy is TPM2_PolicySecret of the endorsement hierarchy. */
static const TPMT_PUBLIC default_template = {
	.type = TPM2_ALG_RSA,
	.nameAlg = TPM2_ALG_SHA256,
	.objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
			    TPMA_OBJECT_SENSITIVEDATAORIGIN | TPMA_OBJECT_ADMINWITHPOLICY |
			    TPMA_OBJECT_RESTRICTED | TPMA_OBJECT_DECRYPT,
	.authPolicy = { DIGEST_LEN, {
		0x83, 0x71, 0x97, 0x67, 0x44, 0x84, 0xb3, 0xf8, 0x1a, 0x90, 0xcc, 0x8d, 0x46, 0xa5,
		0xd7, 0x24, 0xfd, 0x52, 0xd7, 0x6e, 0x06, 0x52, 0x0b, 0x64, 0xf2, 0xa1, 0xda, 0x1b,
		0x33, 0x14, 0x69, 0xaa,
	} },
	.parameters.rsaDetail = {
		.symmetric = { TPM2_ALG_AES, .keyBits.aes = 128, .mode.aes = TPM2_ALG_CFB },
		.scheme.scheme = TPM2_ALG_NULL,
		.keyBits = 8 * MODULUS_LEN,
	},
	.unique.rsa.size = MODULUS_LEN,
};

/* ESYS_TR_NONE if there is nothing at @handle. */
static int find(struct tpm *tpm, TPM2_HANDLE handle, ESYS_TR *object, struct error *err)
{
	TSS2_RC rc = Esys_TR_FromTPMPublic(tpm->esys, handle, ESYS_TR_NONE, ESYS_TR_NONE,
					   ESYS_TR_NONE, object);

	if (rc)
		*object = ESYS_TR_NONE;
	if ((rc & ~TSS2_RC_LAYER_MASK) == (TPM2_RC_HANDLE | TPM2_RC_1))
		return 0;
	return tpm_check(rc, "look for what its maker stored", err);
}

static TSS2_RC read_index(struct tpm *tpm, ESYS_TR index, const TPMS_NV_PUBLIC *public,
			  struct bytes *out)
{
	const TPMA_NV harmless = TPMA_NV_AUTHREAD | TPMA_NV_NO_DA;
	/* Otherwise each loss of power would count toward the TPM's lockout. */
	ESYS_TR reader = (public->attributes & harmless) == harmless ? index : ESYS_TR_RH_OWNER;
	TSS2_RC rc = 0;

	for (size_t at = 0; !rc && at < public->dataSize; at += NV_PIECE) {
		TPM2B_MAX_NV_BUFFER *piece = NULL;

		rc = Esys_NV_Read(tpm->esys, reader, index, ESYS_TR_PASSWORD, ESYS_TR_NONE,
				  ESYS_TR_NONE, MIN(NV_PIECE, public->dataSize - at), at, &piece);
		if (!rc)
			bytes_add(out, piece->buffer, piece->size);
		Esys_Free(piece);
	}
	return rc;
}

/* Adds nothing if the index is absent or was never written. */
static int add_index(struct tpm *tpm, TPM2_HANDLE handle, struct bytes *out, struct error *err)
{
	TPM2B_NV_PUBLIC *public = NULL;
	ESYS_TR index;
	TSS2_RC rc;
	int ret = find(tpm, handle, &index, err);

	if (ret || index == ESYS_TR_NONE)
		return ret;
	rc = Esys_NV_ReadPublic(tpm->esys, index, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &public,
				NULL);
	if (!rc && public->nvPublic.attributes & TPMA_NV_WRITTEN)
		rc = read_index(tpm, index, &public->nvPublic, out);
	Esys_Free(public);
	Esys_TR_Close(tpm->esys, &index);
	return tpm_check(rc, "read what its maker stored", err) ?: bytes_check(out, err);
}

/* Certificates follow each other there, and one may go on in the next index. */
static int add_chain(struct tpm *tpm, struct bytes *out, struct error *err)
{
	TPMS_CAPABILITY_DATA *found = NULL;
	int ret;

	ret = tpm_check(Esys_GetCapability(tpm->esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
					   TPM2_CAP_HANDLES, NV_CHAIN_FIRST, TPM2_MAX_CAP_HANDLES,
					   NULL, &found), "list its memory", err);
	for (size_t i = 0; !ret && i < found->data.handles.count && out->len < STORED_MAX; i++)
		if (found->data.handles.handle[i] <= NV_CHAIN_LAST)
			ret = add_index(tpm, found->data.handles.handle[i], out, err);
	Esys_Free(found);
	return ret;
}

/* An index may be longer than its certificate, and is then filled with either byte. */
static bool next_certificate(struct reader *stored, struct field *certificate)
{
	const u8 *end;
	X509 *parsed;

	while (stored->left && (*stored->at == 0x00 || *stored->at == 0xff))
		reader_take(stored, 1);
	end = stored->at;
	parsed = stored->left ? d2i_X509(NULL, &end, (long)stored->left) : NULL;
	ERR_clear_error();
	if (!parsed)
		return false;
	X509_free(parsed);
	certificate->len = end - stored->at;
	certificate->data = reader_take(stored, certificate->len);
	return true;
}

int factory_certificates(struct tpm *tpm, struct offer *offer, struct bytes *stored,
			 struct error *err)
{
	int ret = add_index(tpm, NV_CERTIFICATE, stored, err);
	struct reader reader = { stored->data, MIN(stored->len, STORED_MAX) };

	if (ret)
		return ret;
	if (!next_certificate(&reader, &offer->certificates[0]))
		return error_set(err, -ENOKEY,
				 "the TPM has no endorsement certificate at NV index 0x%08x; get it from the TPM's maker, and store it there",
				 NV_CERTIFICATE);
	stored->len = reader.at - stored->data;
	ret = add_chain(tpm, stored, err);
	if (ret)
		return ret;

	/* What does not fit is left out. The trust list can name an intermediate instead. */
	reader = (struct reader) { stored->data, MIN(stored->len, STORED_MAX) };
	offer->certificate_count = 0;
	while (offer->certificate_count < CERTIFICATES_MAX &&
	       next_certificate(&reader, &offer->certificates[offer->certificate_count]))
		offer->certificate_count++;
	return 0;
}

int factory_template(struct tpm *tpm, TPM2B_PUBLIC *template, struct error *err)
{
	TPMT_PUBLIC *area = &template->publicArea;
	struct bytes stored = {}, nonce = {};
	int ret;

	*template = (TPM2B_PUBLIC) { .publicArea = default_template };
	ret = add_index(tpm, NV_TEMPLATE, &stored, err) ?: add_index(tpm, NV_NONCE, &nonce, err);
	if (!ret && ((stored.len &&
		      Tss2_MU_TPMT_PUBLIC_Unmarshal(stored.data, stored.len, NULL, area)) ||
		     area->type != TPM2_ALG_RSA || nonce.len > MODULUS_LEN))
		ret = error_set(err, -EINVAL,
				"the TPM's template or nonce for its endorsement key is damaged");
	if (!ret && nonce.len) {
		area->unique.rsa = (TPM2B_PUBLIC_KEY_RSA) { .size = MODULUS_LEN };
		memcpy(area->unique.rsa.buffer, nonce.data, nonce.len);
	}
	bytes_free(&stored);
	bytes_free(&nonce);
	return ret;
}

int factory_key(struct tpm *tpm, ESYS_TR *key, struct error *err)
{
	return find(tpm, EK_HANDLE, key, err);
}

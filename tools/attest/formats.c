// SPDX-License-Identifier: GPL-2.0
#include "formats.h"

#define FORMAT		1
#define BACK_END_TPM	1
#define ANSWER_LABEL	"hornet-v1 quote"

struct preamble {
	u8 format, back_end;
};

static enum refusal malformed(const char *what, struct error *err)
{
	return refuse_as(err, REFUSAL_MALFORMED, "the %s is cut short, too long or damaged", what);
}

static enum refusal read_preamble(struct reader *reader, size_t max, const char *what,
				  struct error *err)
{
	const struct preamble *preamble = reader_take(reader, sizeof(*preamble));

	if (!preamble)
		return malformed(what, err);
	if (preamble->format != FORMAT)
		return refuse_as(err, REFUSAL_UNSUPPORTED,
				 "the %s has format %u; upgrade HORNET where it is read", what,
				 preamble->format);
	if (preamble->back_end != BACK_END_TPM)
		return refuse_as(err, REFUSAL_UNSUPPORTED,
				 "the %s is for back end %u, and this version knows only TPM 2.0",
				 what, preamble->back_end);
	return reader->left > max - sizeof(*preamble) ? malformed(what, err) : REFUSAL_NONE;
}

static void write_preamble(struct bytes *out)
{
	static const struct preamble preamble = { FORMAT, BACK_END_TPM };

	bytes_add(out, &preamble, sizeof(preamble));
}

static bool read_field(struct reader *reader, struct field *field)
{
	__be16 len;

	if (!reader_copy(reader, &len, sizeof(len)))
		return false;
	field->len = be16toh(len);
	field->data = reader_take(reader, field->len);
	return field->data && field->len;
}

static void write_field(struct bytes *out, struct field field)
{
	__be16 len = htobe16(field.len);

	bytes_add(out, &len, sizeof(len));
	bytes_add(out, field.data, field.len);
}

enum refusal offer_read(struct offer *offer, const u8 *bytes, size_t len, struct error *err)
{
	struct reader reader = { bytes, len };
	enum refusal refusal = read_preamble(&reader, OFFER_MAX, "offer", err);

	*offer = (struct offer) {};
	if (refusal)
		return refusal;
	if (!read_field(&reader, &offer->key))
		return malformed("offer", err);
	do {
		if (offer->certificate_count == CERTIFICATES_MAX ||
		    !read_field(&reader, &offer->certificates[offer->certificate_count]))
			return malformed("offer", err);
		offer->certificate_count++;
	} while (reader.left);
	return REFUSAL_NONE;
}

void offer_write(struct bytes *out, const struct offer *offer)
{
	write_preamble(out);
	write_field(out, offer->key);
	for (size_t i = 0; i < offer->certificate_count; i++)
		write_field(out, offer->certificates[i]);
}

enum refusal challenge_read(struct challenge *challenge, const u8 *bytes, size_t len,
			    struct error *err)
{
	struct reader reader = { bytes, len };
	enum refusal refusal = read_preamble(&reader, CHALLENGE_MAX, "challenge", err);

	*challenge = (struct challenge) {};
	if (refusal)
		return refusal;
	if (!reader_copy(&reader, &challenge->head, sizeof(challenge->head)) ||
	    !read_field(&reader, &challenge->credential) ||
	    !read_field(&reader, &challenge->seed) || reader.left)
		return malformed("challenge", err);
	return REFUSAL_NONE;
}

void challenge_write(struct bytes *out, const struct challenge *challenge)
{
	write_preamble(out);
	bytes_add(out, &challenge->head, sizeof(challenge->head));
	write_field(out, challenge->credential);
	write_field(out, challenge->seed);
}

enum refusal evidence_read(struct evidence *evidence, const u8 *bytes, size_t len,
			   struct error *err)
{
	struct reader reader = { bytes, len };
	enum refusal refusal = read_preamble(&reader, EVIDENCE_MAX, "evidence", err);
	const struct claims *claims = &evidence->answer.claims;

	*evidence = (struct evidence) {};
	if (refusal)
		return refusal;
	if (!read_field(&reader, &evidence->offer) ||
	    !reader_copy(&reader, &evidence->answer, sizeof(evidence->answer)) ||
	    !reader_copy(&reader, &evidence->registers, sizeof(evidence->registers)) ||
	    !read_field(&reader, &evidence->quote) || !read_field(&reader, &evidence->signature) ||
	    reader.left || !sodium_is_zero(claims->zero, sizeof(claims->zero)))
		return malformed("evidence", err);
	return REFUSAL_NONE;
}

void evidence_write(struct bytes *out, const struct evidence *evidence)
{
	write_preamble(out);
	write_field(out, evidence->offer);
	bytes_add(out, &evidence->answer, sizeof(evidence->answer));
	bytes_add(out, &evidence->registers, sizeof(evidence->registers));
	write_field(out, evidence->quote);
	write_field(out, evidence->signature);
}

void answer_digest(u8 digest[DIGEST_LEN], const struct answer *answer)
{
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, (const u8 *)ANSWER_LABEL, strlen(ANSWER_LABEL));
	crypto_hash_sha256_update(&state, (const u8 *)answer, sizeof(*answer));
	crypto_hash_sha256_final(&state, digest);
}

// SPDX-License-Identifier: GPL-2.0
/* The names of refusals, and those that follow from the trust list alone. */
#include "evidence.h"

const char *refusal_name(enum refusal refusal)
{
	static const char *const names[] = {
		[REFUSAL_NONE] = "none",
		[REFUSAL_MALFORMED] = "malformed",
		[REFUSAL_UNSUPPORTED] = "unsupported",
		[REFUSAL_UNKNOWN_ENDORSEMENT] = "unknown_endorsement",
		[REFUSAL_REVOKED_TPM] = "revoked_tpm",
		[REFUSAL_UNFIT_KEY] = "unfit_key",
		[REFUSAL_FOREIGN_KEY] = "foreign_key",
		[REFUSAL_REPLAYED] = "replayed",
		[REFUSAL_BAD_QUOTE] = "bad_quote",
		[REFUSAL_OTHER_NODE] = "other_node",
		[REFUSAL_REVOKED_MEASUREMENT] = "revoked_measurement",
		[REFUSAL_UNKNOWN_MEASUREMENT] = "unknown_measurement",
		[REFUSAL_UNKNOWN_FIRMWARE] = "unknown_firmware",
		[REFUSAL_TPM_IN_USE] = "tpm_in_use",
		[REFUSAL_BUSY] = "busy",
	};

	return (size_t)refusal < ARRAY_SIZE(names) ? names[refusal] : "unknown";
}

static enum refusal check_revoked(const struct trust *trust, const u8 *digest, enum refusal refusal,
				  const char *what, const char *advice, struct error *err)
{
	struct trust_item item;

	if (!trust_find(trust, TRUST_REVOKED, digest, &item))
		return REFUSAL_NONE;
	return refuse_as(err, refusal, "the network has revoked the %s %s%s%s%s; %s", what,
			 hex_text(digest, DIGEST_LEN).s, item.len > DIGEST_LEN ? " (" : "",
			 trust_name(&item).s, item.len > DIGEST_LEN ? ")" : "", advice);
}

enum refusal tpm_judge(const u8 id[DIGEST_LEN], const struct trust *trust, struct error *err)
{
	return check_revoked(trust, id, REFUSAL_REVOKED_TPM, "TPM", "use another machine", err);
}

enum refusal findings_judge(const struct findings *findings, const struct trust *trust,
			    struct error *err)
{
	const u8 *image = findings->measurement.image, *firmware = findings->measurement.firmware;
	struct trust_item item;
	enum refusal refusal;

	refusal = tpm_judge(findings->tpm, trust, err) ?:
		  check_revoked(trust, image, REFUSAL_REVOKED_MEASUREMENT, "image",
				"boot one that it lists", err) ?:
		  check_revoked(trust, firmware, REFUSAL_REVOKED_MEASUREMENT, "firmware",
				"update the machine's firmware", err);
	if (refusal)
		return refusal;
	if (!trust_find(trust, TRUST_IMAGE, image, &item))
		return refuse_as(err, REFUSAL_UNKNOWN_MEASUREMENT,
				 "the image %s is not in the trust list; boot an unchanged one that is, or have the network's owner run \"hornet attest trust add image FILE\"",
				 hex_text(image, DIGEST_LEN).s);
	if (trust_find(trust, TRUST_FIRMWARE, NULL, &item) &&
	    !trust_find(trust, TRUST_FIRMWARE, firmware, &item))
		return refuse_as(err, REFUSAL_UNKNOWN_FIRMWARE,
				 "the firmware %s is not in the trust list; install one that is, or have the network's owner add it",
				 hex_text(firmware, DIGEST_LEN).s);
	return REFUSAL_NONE;
}

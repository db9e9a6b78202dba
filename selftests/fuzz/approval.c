// SPDX-License-Identifier: GPL-2.0
/* An image's approval, which its operator supplies. */
#include "attest/approval.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct approval approval, again;
	TPMT_SIGNATURE signature;
	struct error err;
	json_t *root;
	u32 oldest;

	if (store_parse((const char *)data, size, approval_from_json, &approval, &err))
		return 0;
	oldest = approval.generation - approval.count + 1;
	if (!oldest || !approval_signature(&approval, oldest, &signature) ||
	    !approval_signature(&approval, approval.generation, &signature) ||
	    approval_signature(&approval, oldest - 1, &signature) ||
	    approval_signature(&approval, approval.generation + 1, &signature))
		abort();
	approval_digest(&approval, oldest);

	root = approval_to_json(&approval);
	if (!approval_from_json(root, &again) || memcmp(&again, &approval, sizeof(again)) != 0)
		abort();
	json_decref(root);
	return 0;
}

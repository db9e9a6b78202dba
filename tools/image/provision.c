// SPDX-License-Identifier: GPL-2.0
#include "provision.h"

/* Nothing here is secret or trusted. The slots only make a change atomic, and show damage. */
static const u8 no_key[SLOTS_KEY_LEN];

static bool take_part(struct reader *reader, char *text, size_t size, size_t *len)
{
	__be32 field;

	if (!reader_copy(reader, &field, sizeof(field)))
		return false;
	*len = be32toh(field);
	if (*len >= size || !reader_copy(reader, text, *len))
		return false;
	text[*len] = '\0';
	return true;
}

static void put_part(struct bytes *value, const char *text, size_t len)
{
	__be32 field = htobe32(len);

	bytes_add(value, &field, sizeof(field));
	bytes_add(value, text, len);
}

int provision_parse(struct provision *provision, const u8 *bytes, size_t len, struct error *err)
{
	struct reader reader = { bytes, len };

	if (take_part(&reader, provision->settings, sizeof(provision->settings),
		      &provision->settings_len) &&
	    take_part(&reader, provision->approval, sizeof(provision->approval),
		      &provision->approval_len))
		return 0;
	return error_set(err, -EBADMSG, "it is malformed");
}

int provision_read(struct provision *provision, struct slots *slots, struct error *err)
{
	struct bytes value = {};
	int ret = slots_read(slots, no_key, &value, err) ?:
		  provision_parse(provision, value.data, value.len, err);

	bytes_free(&value);
	return ret;
}

int provision_write(const struct provision *provision, struct slots *slots, struct error *err)
{
	struct bytes value = {};
	int ret;

	put_part(&value, provision->settings, provision->settings_len);
	put_part(&value, provision->approval, provision->approval_len);
	ret = slots_write(slots, no_key, &value, err);
	bytes_free(&value);
	return ret;
}

// SPDX-License-Identifier: GPL-2.0
#include "envelope.h"

#define START		"{\"version\": 2, \"sealed\": \""
#define END		"\"}\n"
#define NONCE_LEN	crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_LEN		crypto_aead_xchacha20poly1305_ietf_ABYTES

bool is_envelope(const struct bytes *file)
{
	return file->len >= strlen(START) && !memcmp(file->data, START, strlen(START));
}

static void add_hex(struct bytes *file, const void *data, size_t len)
{
	char *text = bytes_grow(file, 2 * len + 1);

	if (!text)
		return;
	sodium_bin2hex(text, 2 * len + 1, data, len);
	file->len--;
}

void envelope_make(struct bytes *file, const struct sealed_key *key, const void *data, size_t len)
{
	__be16 blob_len = htobe16(key->blob.len);
	u8 *box = malloc(NONCE_LEN + len + TAG_LEN);

	if (!box) {
		file->failed = true;
		return;
	}
	randombytes_buf(box, NONCE_LEN);
	crypto_aead_xchacha20poly1305_ietf_encrypt(box + NONCE_LEN, NULL, data, len, key->blob.bytes,
						   key->blob.len, NULL, box, key->secret);
	bytes_add(file, START, strlen(START));
	add_hex(file, &blob_len, sizeof(blob_len));
	add_hex(file, key->blob.bytes, key->blob.len);
	add_hex(file, box, NONCE_LEN + len + TAG_LEN);
	bytes_add(file, END, strlen(END));
	free(box);
}

static bool take_hex(struct reader *text, void *out, size_t len)
{
	const char *digits = reader_take(text, 2 * len);

	return digits && !sodium_hex2bin(out, len, digits, 2 * len, NULL, NULL, NULL);
}

bool envelope_parse(struct bytes *file, struct key_blob *blob)
{
	struct reader text = { file->data, file->len };
	__be16 blob_len;

	if (!is_envelope(file) || !reader_take(&text, strlen(START)) ||
	    !take_hex(&text, &blob_len, sizeof(blob_len)))
		return false;
	blob->len = be16toh(blob_len);
	if (!blob->len || blob->len > KEY_BLOB_MAX || !take_hex(&text, blob->bytes, blob->len) ||
	    text.left < strlen(END))
		return false;
	/* Each byte lands before the digits that it came from. */
	file->len = (text.left - strlen(END)) / 2;
	return take_hex(&text, file->data, file->len) && text.left == strlen(END) &&
	       !memcmp(text.at, END, text.left);
}

bool envelope_open(struct bytes *file, const struct sealed_key *key)
{
	u8 *body = file->data + NONCE_LEN;

	if (file->len < NONCE_LEN + TAG_LEN ||
	    crypto_aead_xchacha20poly1305_ietf_decrypt(body, NULL, NULL, body, file->len - NONCE_LEN,
						       key->blob.bytes, key->blob.len, file->data,
						       key->secret))
		return false;
	file->len -= NONCE_LEN + TAG_LEN;
	memmove(file->data, body, file->len);
	explicit_bzero(file->data + file->len, NONCE_LEN + TAG_LEN);
	return true;
}

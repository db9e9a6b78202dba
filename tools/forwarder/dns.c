// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <event2/buffer.h>
#include <resolv.h>
#include <stdio.h>

#include "dns.h"
#include "lib/internal.h"

#define FLAG_ANSWER	0x8000
#define FLAG_TRUNCATED	0x0200
#define FLAG_RECURSE	0x0100
#define FLAG_RECURSES	0x0080
#define FLAGS_OF_ANSWER	(FLAG_ANSWER | FLAG_RECURSE | FLAG_RECURSES)
/* In place of a name: the one after the header. */
#define SAME_NAME	(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)
#define TTL		60

bool dns_parse(struct dns_question *question, const u8 *message, size_t len, bool answer)
{
	ns_msg handle;
	ns_rr record;

	if (len > NS_MAXMSG || ns_initparse(message, (int)len, &handle) ||
	    ns_msg_getflag(handle, ns_f_qr) != answer || ns_msg_getflag(handle, ns_f_opcode) ||
	    ns_msg_count(handle, ns_s_qd) != 1 || ns_parserr(&handle, ns_s_qd, 0, &record))
		return false;
	*question = (struct dns_question) {
		ns_msg_id(handle), ns_rr_type(record), ns_rr_class(record), ""
	};
	snprintf(question->name, sizeof(question->name), "%s", record.name);
	return true;
}

bool dns_answers(const struct dns_question *question, const u8 *message, size_t len)
{
	struct dns_question repeated;

	return dns_parse(&repeated, message, len, true) && repeated.id == question->id &&
	       repeated.type == question->type && !strcasecmp(repeated.name, question->name);
}

static u8 *put16(u8 *at, unsigned int value)
{
	NS_PUT16(value, at);
	return at;
}

static u8 *put_question(const struct dns_question *question, u16 flags, bool record, u8 *at)
{
	int len;

	at = put16(put16(at, question->id), flags);
	at = put16(put16(put16(put16(at, 1), record), 0), 0);
	len = dn_comp(question->name, at, NS_MAXCDNAME, NULL, NULL);
	/* No server answers that. */
	if (len < 0)
		return at;
	return put16(put16(at + len, question->type), question->class);
}

size_t dns_write_query(const struct dns_question *question, u8 message[DNS_SHORT_MAX])
{
	return put_question(question, FLAG_RECURSE, false, message) - message;
}

size_t dns_write_answer(const struct dns_question *question, ns_rcode code, const void *address,
			size_t len, u8 message[DNS_SHORT_MAX])
{
	u8 *at = put_question(question, FLAGS_OF_ANSWER | code, len, message);

	if (len) {
		at = put16(put16(put16(at, SAME_NAME), question->type), ns_c_in);
		at = mempcpy(put16(put16(put16(at, 0), TTL), len), address, len);
	}
	return at - message;
}

size_t dns_write_truncated(const struct dns_question *question, u8 message[DNS_SHORT_MAX])
{
	return put_question(question, FLAGS_OF_ANSWER | FLAG_TRUNCATED, false, message) - message;
}

bool dns_is_truncated(const u8 *message)
{
	return message[2] << 8 & FLAG_TRUNCATED;
}

bool dns_each_address(const u8 *message, size_t len,
		      bool (*visit)(const union endpoint *address, ns_sect section, void *data),
		      void *data)
{
	union endpoint address;
	ns_msg handle;
	ns_rr record;

	if (ns_initparse(message, (int)len, &handle))
		return false;
	for (ns_sect section = ns_s_an; section < ns_s_max; section++) {
		for (int i = 0; i < ns_msg_count(handle, section); i++) {
			if (ns_parserr(&handle, section, i, &record))
				return false;
			if (record.type != ns_t_a && record.type != ns_t_aaaa)
				continue;
			if (record.rdlength != (record.type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ))
				return false;
			address = endpoint_of(record.rdata, record.rdlength, 0);
			if (!visit(&address, section, data))
				return false;
		}
	}
	return true;
}

size_t dns_take_frame(struct evbuffer *input, u8 *message, size_t size, bool *too_long)
{
	__be16 prefix;
	size_t len;

	*too_long = false;
	if (evbuffer_copyout(input, &prefix, sizeof(prefix)) != sizeof(prefix))
		return 0;
	len = be16toh(prefix);
	*too_long = !len || len > size;
	if (*too_long || evbuffer_get_length(input) < sizeof(prefix) + len)
		return 0;
	evbuffer_drain(input, sizeof(prefix));
	evbuffer_remove(input, message, len);
	return len;
}

void dns_add_frame(struct evbuffer *output, const u8 *message, size_t len)
{
	evbuffer_add(output, &(__be16){ htobe16(len) }, sizeof(__be16));
	evbuffer_add(output, message, len);
}

/* Where @suffix starts in @name, if that ends with it or with it and a dot. */
static const char *find_suffix(const char *name, const char *suffix)
{
	size_t len = strlen(name), suffix_len = strlen(suffix);

	len -= len && name[len - 1] == '.';
	return len >= suffix_len && !strncasecmp(name + len - suffix_len, suffix, suffix_len) ?
	       name + len - suffix_len : NULL;
}

const char *dns_anon_name(const char *name)
{
	const char *suffix = find_suffix(name, HORNET_NAME_SUFFIX), *dot;

	if (!suffix)
		return NULL;
	dot = memrchr(name, '.', suffix - name);
	return dot ? dot + 1 : name;
}

static bool is_private_reverse(const char *name)
{
	const char *suffix = find_suffix(name, ".in-addr.arpa");
	struct hornet_destination to;
	char digits[INET_ADDRSTRLEN + 1];
	u32 address;

	if (!suffix)
		return find_suffix(name, ".f.ip6.arpa");
	snprintf(digits, sizeof(digits), "%.*s", (int)(suffix - name), name);
	if (inet_pton(AF_INET, digits, &address) != 1)
		return false;
	address = __builtin_bswap32(address);
	to = hornet_destination(4, &address, 0, 0);
	return !hornet_destination_routable(&to, false);
}

/* A search domain may have been added to a .anon name, and one label is a host's own name. */
bool dns_is_private(const struct dns_question *question)
{
	static const char *const zones[] = {
		HORNET_NAME_SUFFIX, ".home.arpa", ".internal", ".local", ".localhost", ".onion",
	};
	const char *name = question->name;

	for (size_t i = 0; i < ARRAY_SIZE(zones); i++)
		if (find_suffix(name, zones[i]))
			return true;
	if (!strchr(name, '.') && question->type != ns_t_ns && question->type != ns_t_soa)
		return true;
	return strcasestr(name, HORNET_NAME_SUFFIX ".") || is_private_reverse(name);
}

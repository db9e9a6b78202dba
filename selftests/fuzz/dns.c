// SPDX-License-Identifier: GPL-2.0
/* DNS queries from programs and clients, and answers from name servers and exits. */
#include "forwarder/dns.h"
#include "wire.h"

static bool visit(const union endpoint *address, ns_sect section, void *data)
{
	require(section >= ns_s_an && section <= ns_s_ar);
	*(union endpoint *)data = *address;
	return true;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct dns_question question, again;
	u8 message[DNS_SHORT_MAX];
	union endpoint address;
	size_t len;

	if (dns_parse(&question, data, size, true))
		dns_each_address(data, size, visit, &address);
	if (!dns_parse(&question, data, size, false))
		return 0;
	/* No name under .anon may go to an exit. */
	require(!dns_anon_name(question.name) || dns_is_private(&question));
	len = dns_write_query(&question, message);
	require(dns_parse(&again, message, len, false) && !strcmp(again.name, question.name));

	question.type = ns_t_aaaa;
	len = dns_write_answer(&question, ns_r_noerror, &in6addr_loopback, NS_IN6ADDRSZ, message);
	require(dns_answers(&question, message, len) && !dns_is_truncated(message) &&
		dns_each_address(message, len, visit, &address) && endpoint_is_loopback(&address));
	len = dns_write_truncated(&question, message);
	require(dns_answers(&question, message, len) && dns_is_truncated(message));
	return 0;
}

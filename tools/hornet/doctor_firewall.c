// SPDX-License-Identifier: GPL-2.0
/* Whether this host's firewall lets strangers reach each port that the node needs. */
#include <ifaddrs.h>
#include <nftables/libnftables.h>

#include "doctor.h"
#include "ruleset.h"

#define IKE_PORT	500
#define IKE_NAT_PORT	4500
#define NEEDS_MAX	8

struct need {
	const char *protocol;
	int protocol_number;
	u16 port;
	const char *purpose;
};

struct text interface_with(const union endpoint *address)
{
	struct ifaddrs *all = NULL;
	struct text name = {};

	getifaddrs(&all);
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		union endpoint own = {};

		if (!one->ifa_addr || one->ifa_addr->sa_family != address->any.sa_family)
			continue;
		memcpy(&own, one->ifa_addr, endpoint_size(address));
		endpoint_set_port(&own, endpoint_port(address));
		/* What follows a colon is the address's label. */
		if (!strcmp(endpoint_text(&own).s, endpoint_text(address).s))
			snprintf(name.s, sizeof(name.s), "%.*s", (int)strcspn(one->ifa_name, ":"),
				 one->ifa_name);
	}
	freeifaddrs(all);
	return name;
}

/* 0 unless this node has a seat. */
static u16 authority_port(const struct config *config)
{
	const struct seat *seat;
	u8 identity[IDENTITY_LEN];

	if (identity_load(&cli.layout, identity, &cli.err))
		return 0;
	seat = charter_seat(&cli_network()->charter, identity);
	if (!seat)
		return 0;
	return config->authority_port ?: be16toh(seat->port);
}

static size_t list_needs(const struct config *config, struct need needs[NEEDS_MAX])
{
	u16 authority = authority_port(config);
	size_t count = 0;

	needs[count++] = (struct need) { "udp", IPPROTO_UDP, config->port, "links" };
	if (config->streams)
		needs[count++] = (struct need) { "tcp", IPPROTO_TCP, config->port, "streams" };
	if (authority)
		needs[count++] = (struct need) { "tcp", IPPROTO_TCP, authority, "the authority" };
	if (!config->ipsec)
		return count;
	needs[count++] = (struct need) { "udp", IPPROTO_UDP, IKE_PORT, "IKE" };
	needs[count++] = (struct need) { "udp", IPPROTO_UDP, IKE_NAT_PORT, "IKE" };
	needs[count++] = (struct need) { "esp", IPPROTO_ESP, 0, "IPsec" };
	needs[count++] = (struct need) { "tcp", IPPROTO_TCP, config->circuit_port, "circuits" };
	return count;
}

static json_t *read_ruleset(struct error *err)
{
	struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
	json_t *root = NULL;

	error_format(err, "its answer makes no sense");
	if (!nft || nft_ctx_buffer_output(nft) || nft_ctx_buffer_error(nft))
		die("out of memory");
	nft_ctx_output_set_flags(nft, NFT_CTX_OUTPUT_JSON);
	if (nft_run_cmd_from_buffer(nft, "list ruleset"))
		error_format(err, "%.200s", nft_ctx_get_error_buffer(nft));
	else
		root = json_loads(nft_ctx_get_output_buffer(nft), 0, NULL);
	nft_ctx_free(nft);
	return root;
}

static struct text need_text(const struct need *need)
{
	struct text text;

	if (need->port)
		snprintf(text.s, sizeof(text.s), "%s %u", need->protocol, need->port);
	else
		snprintf(text.s, sizeof(text.s), "%s", need->protocol);
	return text;
}

/* At each advertised address. True if it is open at all of them. */
static bool check_need(struct doctor *doctor, const json_t *ruleset, const struct need *need)
{
	struct error chain, worst_chain, rule, advice;
	const char *netns = cli.layout.netns;
	const union endpoint *at = NULL;
	enum ruling worst = RULING_OPEN;

	for (unsigned int i = 0; i < doctor->config.address_count; i++) {
		const union endpoint *address = &doctor->config.addresses[i];
		struct text interface = interface_with(address);
		const struct stranger packet = {
			.family = address->any.sa_family, .port = need->port,
			.protocol = need->protocol, .protocol_number = need->protocol_number,
			/* An address may be kept on loopback, and be reached from elsewhere. */
			.interface = strcmp(interface.s, "lo") ? interface.s : "",
		};
		enum ruling ruling = ruleset_judge(ruleset, &packet, &chain);

		if (ruling > worst) {
			worst = ruling;
			worst_chain = chain;
			at = address;
		}
	}
	if (!at)
		return true;
	if (need->port)
		error_format(&rule, "%s dport %u", need->protocol, need->port);
	else
		error_format(&rule, "meta l4proto %s", need->protocol);
	error_format(&advice, "%s \"%s%s%snft insert rule %s %s accept\"",
		     "open it in the firewall's settings; to open it just for now, run",
		     *netns ? "ip netns exec " : "", netns, *netns ? " " : "", worst_chain.text,
		     rule.text);
	report(doctor, worst == RULING_CLOSED ? FINDING_FAULT : FINDING_SKIPPED, advice.text,
	       "the chain \"%s\" %s %s from strangers over IPv%d; it is for %s", worst_chain.text,
	       worst == RULING_CLOSED ? "drops" : "has rules that cannot be judged, and may drop",
	       need_text(need).s, at->any.sa_family == AF_INET ? 4 : 6, need->purpose);
	return false;
}

static bool has_legacy_tables(const char *path)
{
	struct error ignored;
	char names[256];

	return file_read(NULL, path, names, sizeof(names), &ignored) > 0;
}

void doctor_firewall(struct doctor *doctor)
{
	struct need needs[NEEDS_MAX];
	struct error open = {};
	json_t *root;

	if (!doctor->configured) {
		report(doctor, FINDING_SKIPPED, NULL, "this needs the settings");
		return;
	}
	if (!doctor->config.roles) {
		report(doctor, FINDING_OK, NULL, "a client needs no open port");
		return;
	}
	root = read_ruleset(&cli.err);
	if (!root) {
		report(doctor, FINDING_SKIPPED, NULL, "nftables cannot be read: %s", cli.err.text);
		return;
	}
	for (size_t i = 0, count = list_needs(&doctor->config, needs); i < count; i++)
		if (check_need(doctor, json_object_get(root, "nftables"), &needs[i]))
			add_name(&open, need_text(&needs[i]).s);
	json_decref(root);
	if (*open.text)
		report(doctor, FINDING_OK, NULL, "nftables lets in %s", open.text);
	if (has_legacy_tables("/proc/net/ip_tables_names") ||
	    has_legacy_tables("/proc/net/ip6_tables_names"))
		report(doctor, FINDING_SKIPPED, "look for those ports in \"iptables-legacy-save\"",
		       "this host also has legacy iptables, which are not read");
}

// SPDX-License-Identifier: GPL-2.0
/* What an operator should know. Any user may read it, so it names no peer. */
#include "ota.h"

#define DESCRIPTOR_NOTICE	(7 * DAY)
#define UPDATE_FAILURES_NOTED	3

/* A check describes the trouble and returns true, if there is any. */
#define trouble(text, ...)	error_set(text, true, __VA_ARGS__)

static bool check_clock(const struct daemon *daemon, s64 now, struct error *text)
{
	s64 skew = daemon->clock.skew + daemon->clock.correction;

	if (directory_out_of_time(&daemon->directory, daemon->identity, now))
		return trouble(text, "no descriptor is valid at %s; set the clock, or get new ones",
			       date_text(now).s);
	if (clock_is_wrong(daemon) || clock_is_corrected(daemon))
		return trouble(text, "this node's clock is %s %s a neighbour's; %s",
			       duration_text(skew).s, skew > 0 ? "behind" : "ahead of",
			       "set whichever is wrong");
	return clock_is_suspect(daemon) &&
	       trouble(text, "the latest setups were all refused for their time or key; %s %s",
		       "check the clock, which says", date_text(now).s);
}

static bool check_relays(const struct daemon *daemon, s64 now, struct error *text)
{
	size_t count = directory_relays(&daemon->directory, daemon->identity, now);

	/* One-time addresses need no relays. */
	if (daemon->config.ota.roles && !count)
		return false;
	return !daemon->config.roles && count < daemon->config.path_length &&
	       trouble(text, "a path needs %u%s relays, and %zu are known; %s",
		       daemon->config.path_length,
		       daemon->config.attested == ATTESTED_REQUIRE ? " attested" : "", count,
		       network_joined(&daemon->network) ? "see \"hornet directory\"" :
		       "join a network, or add some with \"hornet descriptor import\"");
}

static bool check_skipped(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return daemon->directory.skipped &&
	       trouble(text, "%u descriptor files were skipped; \"hornet descriptor\" says why",
		       daemon->directory.skipped);
}

static bool check_others(const struct daemon *daemon, s64 now, struct error *text)
{
	unsigned int expired = 0, expiring = 0;

	for (size_t i = 0; i < daemon->directory.count; i++) {
		const struct descriptor *node = &daemon->directory.nodes[i];
		s64 left = descriptor_end(node) - now;

		if (!node->filed || descriptor_is(node, daemon->identity))
			continue;
		expired += left <= 0;
		expiring += left > 0 && left < DESCRIPTOR_NOTICE;
	}
	return (expired || expiring) &&
	       trouble(text, "of other nodes' descriptors, %u run out within %s and %u have; %s",
		       expiring, duration_text(DESCRIPTOR_NOTICE).s, expired, "import new ones");
}

static bool check_certificate(const struct daemon *daemon, s64 now, struct error *text)
{
	s64 left = certificate_expires(&daemon->own.signer.certificate) - now;

	return (daemon->config.roles || ota_listener_is_on(&daemon->ota_listeners)) &&
	       left < CERTIFICATE_NOTICE &&
	       trouble(text, "the signing key's certificate %s %s%s; run \"hornet%s key renew\"",
		       left > 0 ? "runs out in" : "ran out", duration_text(left).s,
		       left > 0 ? "" : " ago", daemon->layout.option);
}

static bool check_published(const struct daemon *daemon, s64 now __always_unused,
			    struct error *text)
{
	return *daemon->own.publish_trouble.text &&
	       trouble(text, "this node's descriptor is not published, so old copies run out: %s",
		       daemon->own.publish_trouble.text);
}

static bool check_onion_keys(const struct daemon *daemon, s64 now __always_unused,
			     struct error *text)
{
	return *daemon->own.key_trouble.text &&
	       trouble(text, "the onion keys cannot be kept up, so setups will be refused: %s",
		       daemon->own.key_trouble.text);
}

static bool check_floor(const struct daemon *daemon, s64 now, struct error *text)
{
	s64 floor = daemon->own.floor;
	s64 wait = floor - floor % HORNET_EXPIRY_GRID - HORNET_EXPIRY_MIN - now;

	return floor && wait > 0 &&
	       trouble(text, "setups are refused for another %s, as they could be replays: %s",
		       duration_text(wait).s,
		       "the onion key's floor is ahead after a restart or a step of the clock");
}

static bool check_streams(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct own *own = &daemon->own;

	return *own->stream_trouble.text &&
	       trouble(text, "this node %s: %s",
		       own->circuits.taken ? "keeps its old circuit port" : "takes no streams",
		       own->stream_trouble.text);
}

static bool check_bandwidth(const struct daemon *daemon, s64 now __always_unused,
			    struct error *text)
{
	const char *why = daemon->own.bandwidth_trouble.text;

	return *why && trouble(text, "the setting \"bandwidth\" is not in force: %s", why);
}

static bool check_ipsec(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct ipsec *ipsec = &daemon->ipsec;
	const char *why = *ipsec->peer_trouble.text ? ipsec->peer_trouble.text :
						      ipsec->charon_trouble.text;

	return *why && trouble(text, "IPsec is not kept up, so circuits may fail: %s", why);
}

static bool check_conflicts(const struct daemon *daemon, s64 now __always_unused,
			    struct error *text)
{
	return daemon->ipsec.conflicts &&
	       trouble(text, "%u neighbours go without IPsec, as %s; see \"hornet%s ipsec\"",
		       daemon->ipsec.conflicts, "two descriptors claim one address or link key",
		       daemon->layout.option);
}

static bool check_consensus(const struct daemon *daemon, s64 now, struct error *text)
{
	const struct network *network = &daemon->network;
	const char *why = daemon->updates.trouble.text;
	s64 end = listing_expires(&network->consensus);

	if (!network_joined(network))
		return false;
	if (!network_has_consensus(network))
		return *why && trouble(text, "there is no consensus yet: %s", why);
	if (now >= end)
		return trouble(text, "the consensus ran out %s ago, and serves until %s: %s",
			       duration_text(now - end).s, date_text(end + CONSENSUS_GRACE).s,
			       *why ? why : "a new one is being fetched");
	return daemon->updates.failures >= UPDATE_FAILURES_NOTED &&
	       trouble(text, "the consensus is %s old, and no newer one can be fetched: %s",
		       duration_text(now - listing_time(&network->consensus)).s, why);
}

static bool check_enrolment(const struct daemon *daemon, s64 now __always_unused,
			    struct error *text)
{
	return *daemon->enrolment.trouble.text &&
	       trouble(text, "too few authorities accept this node: %s",
		       daemon->enrolment.trouble.text);
}

static bool check_attestation(const struct daemon *daemon, s64 now __always_unused,
			      struct error *text)
{
	const char *why = attest_trouble(daemon);

	return why && trouble(text, "this node is not attested: %s", why);
}

static bool check_revoked(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct directory *directory = &daemon->directory;

	if (directory_revokes(directory, daemon->identity))
		return trouble(text, "this node's identity is revoked; it needs new keys");
	return daemon->own.blob.len && directory_revokes_node(directory, &daemon->own.descriptor) &&
	       trouble(text, "a key of this node is revoked; run \"hornet%s key renew\"",
		       daemon->layout.option);
}

static bool check_services(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const char *why = *daemon->service_trouble.text ? daemon->service_trouble.text :
							  daemon->forwarder_trouble.text;

	if (*why)
		return trouble(text, "a hidden service is not served: %s", why);
	return services_unpublished(daemon) &&
	       trouble(text, "%u hidden services are not published; see \"hornet%s service\"",
		       services_unpublished(daemon), daemon->layout.option);
}

static bool check_names(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return renew_has_failed(daemon) &&
	       trouble(text, "a name is not renewed, and will run out: %s",
		       daemon->renewals.trouble.text);
}

static bool check_own_address(const struct daemon *daemon, s64 now __always_unused,
			      struct error *text)
{
	return ota_host_is_uncertified(daemon) &&
	       trouble(text, "the access router gives this listener no good certificate; %s",
		       "check IPsec, that the host is enrolled there, and both clocks");
}

static bool check_listener(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct ota_listeners *listeners = &daemon->ota_listeners;
	const char *why = *listeners->upload_trouble.text ? listeners->upload_trouble.text :
							    listeners->file_trouble.text;

	return *why && trouble(text, "this node's address as a listener is not %s: %s",
			       listeners->own.withdrawn ? "withdrawn" : "published", why);
}

static bool check_gateway(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct gateway *gateway = &daemon->gateway;

	*text = *gateway->inside_trouble.text ? gateway->inside_trouble : gateway->forwarder_trouble;
	return *text->text;
}

static bool check_exit(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return *daemon->gateway.exit_trouble.text &&
	       trouble(text, "this node is no exit: %s", daemon->gateway.exit_trouble.text);
}

static bool check_metrics(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return *daemon->metrics.trouble.text &&
	       trouble(text, "metrics are not served at %s; %s", daemon->metrics.trouble.text,
		       "free it, or change \"listen\" in [metrics], and restart hornetd");
}

static bool check_key_log(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return *daemon->config.link_keys &&
	       trouble(text, "link keys are logged in %s%s; remove \"link-keys\" and that file soon",
		       daemon->config.link_keys,
		       daemon->key_log.lossy ? ", which is full or cannot be written" : "");
}

static const struct {
	const char *code;
	bool (*check)(const struct daemon *daemon, s64 now, struct error *text);
} checks[] = {
	{ "clock", check_clock },
	{ "few_relays", check_relays },
	{ "descriptors_skipped", check_skipped },
	{ "descriptors_expiring", check_others },
	{ "certificate_expiring", check_certificate },
	{ "descriptor_unpublished", check_published },
	{ "onion_keys", check_onion_keys },
	{ "onion_key_floor", check_floor },
	{ "streams", check_streams },
	{ "bandwidth", check_bandwidth },
	{ "ipsec", check_ipsec },
	{ "ipsec_conflict", check_conflicts },
	{ "consensus", check_consensus },
	{ "unregistered", check_enrolment },
	{ "unattested", check_attestation },
	{ "revoked", check_revoked },
	{ "services", check_services },
	{ "names", check_names },
	{ "listener_uncertified", check_own_address },
	{ "listener_unpublished", check_listener },
	{ "gateway", check_gateway },
	{ "exit", check_exit },
	{ "link_keys", check_key_log },
	{ "ota", ota_check_settings },
	{ "ota_keys", ota_check_keys },
	{ "ota_signer", ota_check_signer },
	{ "ota_ipsec", ota_check_ipsec },
	{ "metrics", check_metrics },
};

/* Each has a bit in daemon->warned. */
static_assert(ARRAY_SIZE(checks) <= 32);

void health_walk(struct daemon *daemon, warning_visitor *visit, void *data)
{
	s64 now = node_time(daemon);
	struct error text;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		visit(checks[i].code, checks[i].check(daemon, now, &text) ? text.text : NULL, data);
}

static void add_warning(const char *code, const char *text, void *list)
{
	if (text)
		json_array_append_new(list, json_pack("{ss ss}", "code", code, "text", text));
}

json_t *health_warnings(struct daemon *daemon)
{
	json_t *list = json_array();

	health_walk(daemon, add_warning, list);
	return list;
}

/* Each warning is logged when it arises, and daily while it stands. */
void health_log(struct daemon *daemon)
{
	s64 now = node_time(daemon);
	u32 standing = 0;
	struct error text;

	if (monotonic_ms() - daemon->warned_ms >= DAY * 1000) {
		daemon->warned_ms = monotonic_ms();
		daemon->warned = 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (!checks[i].check(daemon, now, &text))
			continue;
		standing |= 1U << i;
		if (!(daemon->warned & 1U << i))
			log_line(LOG_WARNING, "%s", text.text);
	}
	daemon->warned = standing;
}

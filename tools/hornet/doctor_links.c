// SPDX-License-Identifier: GPL-2.0
/* The checks that need other nodes. hornetd chooses those, and makes ordinary links to them. */
#include <stdlib.h>
#include <sys/timex.h>
#include <unistd.h>

#include "doctor.h"

#define POLL_US		100000
/* Longer than any dial */
#define SURVEY_MS	15000
#define IKE_MS		10000
/* In seconds. hornetd warns at the second. */
#define SKEW_NOTED	10
#define SKEW_HARMFUL	60
#define MTU_IPV4	(HORNET_PACKET_LEN + 8 + 20)
#define MTU_IPV6	(HORNET_PACKET_LEN + 8 + 40)

#define SET_CLOCK	"set this host's clock, and keep it right, as with \"timedatectl set-ntp true\""

static bool is(const json_t *relay, const char *state)
{
	return !strcmp(string_at(relay, "state"), state);
}

static size_t count_in(const json_t *relays, const char *state)
{
	size_t count = 0, i;
	json_t *relay;

	json_array_foreach(relays, i, relay)
		count += is(relay, state);
	return count;
}

/* False if the check must be skipped. The survey is made once, for all checks. */
static bool survey(struct doctor *doctor)
{
	s64 deadline = monotonic_ms() + SURVEY_MS;

	if (doctor->survey)
		return true;
	if (!doctor_has_daemon(doctor))
		return false;
	for (bool start = true;; start = false) {
		json_decref(doctor->survey);
		if (control_ask(&cli.layout, "survey", json_pack("{sb}", "start", start),
				&doctor->survey, &cli.err)) {
			report(doctor, FINDING_FAULT, "see hornetd's log", "%s", cli.err.text);
			return false;
		}
		if (!count_in(doctor->survey, "waiting") || monotonic_ms() > deadline)
			return true;
		usleep(POLL_US);
	}
}

static bool is_public(void)
{
	return !nl_get_node(&cli.nl) && (nl_number(&cli.nl.reply, HORNET_A_NODE_RELAY) ||
					 nl_number(&cli.nl.reply, HORNET_A_NODE_SERVER));
}

static void check_outward(struct doctor *doctor)
{
	size_t asked = json_array_size(doctor->survey), i;
	size_t answered = count_in(doctor->survey, "answered");
	struct error silent = {};
	json_t *relay;

	json_array_foreach(doctor->survey, i, relay)
		if (!is(relay, "answered"))
			add_name(&silent, string_at(relay, "name"));
	if (!asked && is_public())
		report(doctor, FINDING_SKIPPED, "join a network, or import descriptors",
		       "this node knows no other relay to ask");
	else if (!asked)
		report(doctor, FINDING_SKIPPED, advise("use it once, as with", "ping NODE", "").text,
		       "this client has no guard yet, and asks no other relay");
	else if (!answered)
		report(doctor, FINDING_FAULT,
		       "check this host's routes, and that every firewall lets UDP out and its answers in",
		       "no relay answers; tried %s", silent.text);
	else if (answered < asked)
		report(doctor, FINDING_WARNING,
		       "the trouble is probably theirs; if it lasts, tell their operators",
		       "%zu of %zu relays answer; not %s", answered, asked, silent.text);
	else
		report(doctor, FINDING_OK, NULL, "%zu of %zu relays answer", answered, asked);
}

/* Nothing that this host sends can show that strangers reach it. An authority is one. */
static void check_inward(struct doctor *doctor)
{
	const char *refusal = doctor_warning(doctor, "unregistered");
	s64 authorities = number_at(doctor->self, "authorities");
	s64 reached = number_at(doctor->self, "reached_by");
	const struct config *config = &doctor->config;

	if (refusal) {
		report(doctor, FINDING_FAULT,
		       "put that right; for a port, look at outer firewalls and NAT too", "%s",
		       refusal);
		return;
	}
	if (!doctor->configured || !config->roles)
		return;
	if (reached) {
		report(doctor, FINDING_OK, NULL, "%lld of %lld authorities have reached this node",
		       (long long)reached, (long long)authorities);
		return;
	}
	for (unsigned int i = 0; i < config->address_count; i++)
		if (!*interface_with(&config->addresses[i]).s)
			report(doctor, FINDING_WARNING,
			       "correct \"address\", unless NAT leads from there to this host",
			       "this node advertises %s, which is not on this host",
			       endpoint_text(&config->addresses[i]).s);
	report(doctor, FINDING_SKIPPED,
	       authorities ? "try again in a few minutes" : "run \"hornet doctor\" on another relay",
	       "no authority has confirmed that others can reach this node");
}

void doctor_reachability(struct doctor *doctor)
{
	if (!survey(doctor))
		return;
	check_outward(doctor);
	check_inward(doctor);
}

static int by_value(const void *a, const void *b)
{
	return (*(const s64 *)a > *(const s64 *)b) - (*(const s64 *)a < *(const s64 *)b);
}

/* The median, so that one wrong neighbour decides nothing; of two, the nearer. */
static size_t find_skew(const json_t *relays, s64 *skew)
{
	size_t count = 0, i;
	json_t *relay;
	s64 skews[16];

	json_array_foreach(relays, i, relay)
		if (is(relay, "answered") && count < ARRAY_SIZE(skews))
			skews[count++] = number_at(relay, "skew");
	if (!count)
		return 0;
	qsort(skews, count, sizeof(*skews), by_value);
	*skew = llabs(skews[count / 2]) < llabs(skews[(count - 1) / 2]) ? skews[count / 2] :
									  skews[(count - 1) / 2];
	return count;
}

void doctor_clock(struct doctor *doctor)
{
	const char *warning = doctor_warning(doctor, "clock");
	struct timex kernel = {};
	s64 skew = 0;
	size_t count;

	if (!survey(doctor))
		return;
	count = find_skew(doctor->survey, &skew);
	/* A client follows its guard's clock, so its own does no harm within an hour. */
	if (llabs(skew) >= SKEW_NOTED)
		report(doctor, llabs(skew) >= (is_public() ? SKEW_HARMFUL : HOUR) ? FINDING_FAULT :
										    FINDING_WARNING,
		       SET_CLOCK, "the clock is %s %s that of the relays asked (%zu)",
		       duration_text(skew).s, skew > 0 ? "behind" : "ahead of", count);
	else if (count)
		report(doctor, FINDING_OK, NULL, "it agrees with the relays asked (%zu)", count);
	else if (warning)
		report(doctor, FINDING_FAULT, SET_CLOCK, "%s", warning);
	else if (adjtimex(&kernel) >= 0 && !(kernel.status & STA_UNSYNC))
		report(doctor, FINDING_OK, NULL, "no relay told its time, but NTP keeps the host's");
	else
		report(doctor, FINDING_SKIPPED, SET_CLOCK,
		       "no relay told its time, and NTP does not keep the host's");
}

struct widths {
	unsigned int up, narrow, unreported;
	u64 least;
};

static void add_width(const struct nl_message *link, void *data)
{
	u64 why = nl_number(link, HORNET_A_LINK_FRAGMENTING);
	u64 mtu = nl_number(link, HORNET_A_LINK_MTU);
	struct widths *widths = data;

	if (nl_number(link, HORNET_A_LINK_STATE) != HORNET_LINK_STATE_UP)
		return;
	widths->up++;
	if (why == HORNET_FRAGMENTING_NONE)
		return;
	widths->least = widths->narrow++ ? MIN(widths->least, mtu) : mtu;
	widths->unreported += why == HORNET_FRAGMENTING_PROBE;
}

void doctor_mtu(struct doctor *doctor)
{
	struct widths widths = {};
	struct error advice;

	if (!survey(doctor))
		return;
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_LINK_GET, add_width, &widths));
	error_format(&advice, "give the path an MTU of %d, or %d for IPv6%s; %s", MTU_IPV4, MTU_IPV6,
		     widths.unreported ? ", and let ICMP through" : "",
		     advise("see which links with", "link", "").text);
	if (!widths.up)
		report(doctor, FINDING_SKIPPED, NULL, "no link is up");
	else if (!widths.narrow)
		report(doctor, FINDING_OK, NULL, "%u of %u links carry whole packets", widths.up,
		       widths.up);
	/* A busy relay always has some neighbours whose own end is narrow. */
	else if (2 * widths.narrow < widths.up)
		report(doctor, FINDING_OK, NULL, "%u of %u links carry whole packets; %s",
		       widths.up - widths.narrow, widths.up, "the rest are narrow at the far end");
	else
		report(doctor, FINDING_WARNING, advice.text,
		       "%u of %u links send fragments, which is slower; their MTU is as low as %llu",
		       widths.narrow, widths.up, (unsigned long long)widths.least);
}

/* Of the relays that answered and should have SAs: how many do, and who does not. */
static int count_sas(const struct doctor *doctor, struct error *without)
{
	int established = 0;
	json_t *states, *relay;
	size_t i;

	*without->text = '\0';
	if (ipsec_states(&doctor->config, &states, &cli.err))
		return -1;
	json_array_foreach(doctor->survey, i, relay) {
		const char *state = string_at(states, string_at(relay, "node_id"));

		if (!strcmp(state, "established"))
			established++;
		else if (*state && is(relay, "answered"))
			add_name(without, string_at(relay, "name"));
	}
	json_decref(states);
	return established;
}

static void check_sas(struct doctor *doctor)
{
	s64 deadline = monotonic_ms() + IKE_MS;
	struct error without;
	int count;

	while ((count = count_sas(doctor, &without)) >= 0 && *without.text &&
	       monotonic_ms() < deadline)
		usleep(POLL_US);
	if (count < 0)
		report(doctor, FINDING_FAULT, "start strongSwan's charon, or set \"ipsec = no\"", "%s",
		       cli.err.text);
	else if (*without.text)
		report(doctor, count ? FINDING_WARNING : FINDING_FAULT,
		       "open UDP 500 and 4500 at both ends, and read charon's log",
		       "no SA comes up with %s, so circuits that way fail", without.text);
	else if (count)
		report(doctor, FINDING_OK, NULL, "there are SAs with the relays asked (%d)", count);
	else
		report(doctor, FINDING_SKIPPED, NULL,
		       "charon works, but no relay that answered uses IPsec with this node");
}

void doctor_ipsec(struct doctor *doctor)
{
	const char *conflict = doctor_warning(doctor, "ipsec_conflict");
	const char *trouble = doctor_warning(doctor, "ipsec");

	if (!doctor->configured) {
		report(doctor, FINDING_SKIPPED, NULL, "this needs the settings");
		return;
	}
	if (conflict)
		report(doctor, FINDING_WARNING, "delete the descriptor that is false or outdated",
		       "%s", conflict);
	if (trouble)
		report(doctor, FINDING_FAULT, "see that charon runs, and read its log", "%s", trouble);
	else if (!doctor->config.ipsec)
		report(doctor, FINDING_OK, NULL, "it is off, so circuits share connections");
	else if (survey(doctor))
		check_sas(doctor);
}

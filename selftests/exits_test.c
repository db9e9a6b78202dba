// SPDX-License-Identifier: GPL-2.0
/* Exit policies as an operator writes them, and a client's choice among exits. */
#include <stdio.h>

#include "common/exits.h"
#include "kselftest_harness.h"

#define NOW	((s64)1800000000)
#define HEAD	"[node]\nroles = relay\naddress = 203.0.113.9\n[exit]\nenable = yes\n"

/* As hornetd would offer it. Without any rule if the settings are refused. */
static struct hornet_policy policy_of(const char *settings)
{
	static struct config config;
	char text[1024];
	struct error err;

	snprintf(text, sizeof(text), HEAD "%s", settings);
	if (config_parse(&config, "test", text, strlen(text), &err))
		return (struct hornet_policy) {};
	config.exit_policy.flags |= HORNET_POLICY_IPV4 | HORNET_POLICY_IPV6;
	return config.exit_policy;
}

static struct hornet_destination to(const char *text, u8 protocol)
{
	union endpoint endpoint;

	endpoint_parse(text, &endpoint);
	return endpoint_destination(&endpoint, protocol);
}

static bool allows(const char *settings, const char *text, u8 protocol)
{
	struct hornet_destination destination = to(text, protocol);
	struct hornet_policy policy = policy_of(settings);

	return hornet_policy_allows(&policy, &destination);
}

TEST(default_policy)
{
	static const char *const refused[] = {
		"203.0.113.9:80", "10.0.0.1:80", "169.254.1.1:80", "[fe80::1]:80", "[fd00::1]:80",
		"198.51.100.1:25", "198.51.100.1:465", "[2001:db8::1]:587",
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		EXPECT_FALSE(allows("", refused[i], IPPROTO_TCP))
			TH_LOG("%s", refused[i]);
	}
	EXPECT_TRUE(allows("", "198.51.100.1:25", IPPROTO_UDP));
	EXPECT_TRUE(allows("", "[2001:db8::1]:443", IPPROTO_TCP));
	EXPECT_TRUE(allows("", "203.0.113.8", IPPROTO_ICMP));
}

TEST(the_first_rule_decides)
{
	static const char rules[] = "deny = 192.0.2.128/25\nallow = tcp port 20-25\ndeny = tcp\n";

	EXPECT_TRUE(allows(rules, "192.0.2.127:25", IPPROTO_TCP));
	EXPECT_FALSE(allows(rules, "192.0.2.128:25", IPPROTO_TCP));
	EXPECT_FALSE(allows(rules, "192.0.2.127:26", IPPROTO_TCP));
	EXPECT_TRUE(allows(rules, "192.0.2.127:26", IPPROTO_UDP));
	EXPECT_FALSE(allows("allow = 10.0.0.0/8\n", "10.0.0.1:80", IPPROTO_TCP));
	EXPECT_TRUE(allows("private = yes\n", "10.0.0.1:80", IPPROTO_TCP));
	EXPECT_FALSE(allows("private = yes\nallow = any\n", "203.0.113.9:80", IPPROTO_TCP));
	EXPECT_FALSE(allows("private = yes\nallow = any\n", "127.0.0.1:80", IPPROTO_TCP));
}

TEST(rules_read_back)
{
	static const char *const good[] = {
		"any", "icmp", "192.0.2.1", "0.0.0.0/0", "port 53", "udp 2001:db8::/32 port 1-65535",
	};
	static const char *const bad[] = {
		"", "any tcp", "sctp", "192.0.2.1/24", "192.0.2.0/33", "port", "port 0", "port 9-8",
		"port 65536", "icmp port 1", "port 1 tcp", "example.org", "::/0",
		"::ffff:192.0.2.1",
	};
	struct hornet_rule rule;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ASSERT_EQ(0, rule_parse(&rule, false, good[i], &err));
		EXPECT_EQ(0, strcmp(good[i], rule_text(&rule).s + strlen("deny ")))
			TH_LOG("%s", rule_text(&rule).s);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, rule_parse(&rule, true, bad[i], &err))
			TH_LOG("%s", bad[i]);
	}
}

/* Relay N has an identity that starts with the byte N. */
FIXTURE(net) {
	struct directory directory;
	struct guards guards;
	struct exit_rules rules;
	u8 self[IDENTITY_LEN], suspects;
};

static bool is_suspect(const u8 *identity, void *data)
{
	return *(u8 *)data & 1U << *identity;
}

FIXTURE_SETUP(net)
{
	memset(self, 0, sizeof(*self));
	self->rules = (struct exit_rules) {
		&self->directory, &self->guards, self->self, NOW, is_suspect, &self->suspects,
	};
}

FIXTURE_TEARDOWN(net)
{
	directory_free(&self->directory);
}

/* Without @settings it is no exit. */
static void add_relay(struct directory *directory, u32 weight, const char *settings)
{
	struct descriptor node = {
		.certificate = { .identity = { directory->count + 1 }, .expires = ~0ULL },
		.expires = TIME_MAX, .roles = ROLE_RELAY, .compatible = true, .weight = weight,
		.onion_key_count = 1, .onion_keys = { { .id = 1, .until = TIME_MAX } },
	};

	if (settings)
		node.exit = policy_of(settings);
	directory_add(directory, &node);
	directory_seal(directory);
}

/* Those that are ever chosen, as bits. */
static unsigned int choices(const struct exit_rules *rules, struct hornet_destination destination,
			    unsigned int counts[8])
{
	struct exit_wish wish = { .to = destination };
	unsigned int set = 0;

	for (u32 seed = 0; seed < 8000; seed++) {
		const struct descriptor *exit;

		memcpy(wish.seed, &seed, sizeof(seed));
		exit = exit_choose(rules, &wish);
		if (exit != exit_choose(rules, &wish))
			return ~0U;
		if (exit) {
			counts[*descriptor_identity(exit)]++;
			set |= 1U << *descriptor_identity(exit);
		}
	}
	return set;
}

TEST_F(net, shares_follow_bandwidth)
{
	unsigned int counts[8] = {};

	add_relay(&self->directory, 9000, NULL);
	add_relay(&self->directory, 100, "");
	add_relay(&self->directory, 500, "");
	add_relay(&self->directory, 9000, "bandwidth = 200\n");
	ASSERT_EQ(0x1cU, choices(&self->rules, to("192.0.2.1:80", IPPROTO_TCP), counts));
	EXPECT_LT(abs((int)counts[2] - 1000), 150);
	EXPECT_LT(abs((int)counts[3] - 5000), 200);
}

TEST_F(net, only_exits_that_allow_it)
{
	struct hornet_destination any_host = { .protocol = IPPROTO_TCP, .port = htobe16(22) };
	unsigned int counts[8];

	add_relay(&self->directory, 100, "allow = tcp port 443\ndeny = any\n");
	add_relay(&self->directory, 100, "deny = 192.0.2.0/24\n");
	memset(counts, 0, sizeof(counts));
	EXPECT_EQ(0x2U, choices(&self->rules, to("192.0.2.1:443", IPPROTO_TCP), counts));
	EXPECT_EQ(0x0U, choices(&self->rules, to("192.0.2.1:80", IPPROTO_TCP), counts));
	EXPECT_EQ(0x4U, choices(&self->rules, any_host, counts));
	self->suspects = 0x4;
	EXPECT_EQ(0x2U, choices(&self->rules, (struct hornet_destination) {}, counts));
	EXPECT_EQ(0x4U, choices(&self->rules, any_host, counts));
}

TEST_F(net, attested_exits_are_preferred_unless_they_fail)
{
	unsigned int counts[8] = {};

	add_relay(&self->directory, 9000, "");
	add_relay(&self->directory, 1, "");
	self->directory.attested = ATTESTED_PREFER;
	self->directory.nodes[1].attested = true;
	EXPECT_EQ(0x4U, choices(&self->rules, to("192.0.2.1:80", IPPROTO_TCP), counts));
	self->suspects = 0x4;
	EXPECT_EQ(0x2U, choices(&self->rules, to("192.0.2.1:80", IPPROTO_TCP), counts));
}

TEST_F(net, rule_10_a_guard_is_never_the_exit)
{
	unsigned int counts[8] = {};

	add_relay(&self->directory, 9000, "");
	add_relay(&self->directory, 100, "");
	add_relay(&self->directory, 1, NULL);
	ASSERT_TRUE(guards_update(&self->guards, &self->directory, self->self, NOW));
	ASSERT_EQ(1U, self->guards.count);
	ASSERT_EQ(3, self->guards.list[0].identity[0]);
	self->guards.list[0].identity[0] = 1;
	ASSERT_EQ(0x4U, choices(&self->rules, to("192.0.2.1:80", IPPROTO_TCP), counts));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* libhornet's names and addresses. None of this needs the module. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>

#include "hornet.h"
#include "internal.h"
#include "kselftest_harness.h"

/* Bytes 0 to 31 as a key, encoded from docs/protocol.md with Python's base64 and hashlib. */
#define NAME	"aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypv7zyb.anon"
#define NAME_V2	"aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dyp7htac.anon"
#define PEER	"peer-000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

static const unsigned char key[HORNET_ADDR_LEN] = {
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
	16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
};

static int expected_family(void)
{
	return hornet_family() < 0 ? AF_HORNET : hornet_family();
}

TEST(family)
{
	FILE *parameter = fopen("/sys/module/hornet/parameters/family", "r");
	long expected = -EAFNOSUPPORT;
	char text[16];

	if (parameter) {
		ASSERT_NE(NULL, fgets(text, sizeof(text), parameter));
		expected = strtol(text, NULL, 10);
		fclose(parameter);
	}
	EXPECT_EQ(expected, hornet_family());
}

TEST(identity_known_answer)
{
	unsigned char parsed[HORNET_ADDR_LEN];
	char text[HORNET_IDENTITY_STRLEN];

	hornet_identity_format(key, text);
	EXPECT_STREQ(NAME, text);
	ASSERT_EQ(0, hornet_identity_parse(NAME, parsed));
	EXPECT_EQ(0, memcmp(key, parsed, sizeof(key)));
}

TEST(identity_ignores_case_and_one_dot)
{
	unsigned char parsed[HORNET_ADDR_LEN];
	char text[] = NAME ".";

	for (char *c = text; *c; c++)
		*c = (char)toupper(*c);
	ASSERT_EQ(0, hornet_identity_parse(text, parsed));
	EXPECT_EQ(0, memcmp(key, parsed, sizeof(key)));
	EXPECT_EQ(-EINVAL, hornet_identity_parse(NAME "..", parsed));
}

TEST(identity_faults)
{
	unsigned char parsed[HORNET_ADDR_LEN];

	for (size_t i = 0; i < strlen(NAME); i++) {
		char text[] = NAME;

		text[i] = text[i] == 'a' ? 'b' : 'a';
		EXPECT_EQ(i < strcspn(NAME, ".") ? -EBADMSG : -EINVAL,
			  hornet_identity_parse(text, parsed));
		text[i] = '1';
		EXPECT_EQ(-EINVAL, hornet_identity_parse(text, parsed));
		text[i] = '\0';
		EXPECT_EQ(-EINVAL, hornet_identity_parse(text, parsed));
	}
	EXPECT_EQ(-EINVAL, hornet_identity_parse(NAME "x", parsed));
	EXPECT_EQ(-EPROTO, hornet_identity_parse(NAME_V2, parsed));
}

TEST(address_round_trip)
{
	static const struct {
		const char *text;
		int kind, port;
	} cases[] = {
		{ NAME ":65535", HORNET_ADDR_IDENTITY, 65535 },
		{ NAME ":7", HORNET_ADDR_IDENTITY, 7 },
		{ "*:0", HORNET_ADDR_ANY, 0 },
		{ PEER, HORNET_ADDR_PEER, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct sockaddr_hornet addr, expected = {
			.shn_family = expected_family(),
			.shn_port = htons(cases[i].port),
			.shn_kind = cases[i].kind,
		};
		size_t len = strlen(cases[i].text);
		char text[HORNET_ADDR_STRLEN];

		if (cases[i].kind != HORNET_ADDR_ANY)
			memcpy(expected.shn_addr, key, sizeof(key));
		memset(&addr, 0xff, sizeof(addr));
		ASSERT_EQ(0, hornet_addr_parse(cases[i].text, &addr));
		EXPECT_EQ(0, memcmp(&expected, &addr, sizeof(addr)));
		EXPECT_EQ(-ENOSPC, hornet_addr_format(&addr, text, len));
		ASSERT_EQ(0, hornet_addr_format(&addr, text, len + 1));
		EXPECT_STREQ(cases[i].text, text);
	}
}

TEST(address_faults)
{
	static const char *const texts[] = {
		"", ":", ":7", "*", "*:", "*:65536", "*:-1", "*:+7", "*: 7", "*:7 ", "*:0x7",
		"*:18446744073709551623", "*:7:7", "10.0.0.1:7", "peer-", "peer-00", (NAME),
		(NAME NAME ":7"), (PEER "0"), (PEER ":0"),
		"peer-g00102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
	};
	struct sockaddr_hornet addr = { .shn_kind = HORNET_ADDR_PEER + 1 };
	char text[HORNET_ADDR_STRLEN];

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		EXPECT_EQ(-EINVAL, hornet_addr_parse(texts[i], &addr))
			TH_LOG("for \"%s\"", texts[i]);
	}
	EXPECT_EQ(-EINVAL, hornet_addr_format(&addr, text, sizeof(text)));
}

TEST(registered_names)
{
	static const char *const good[][2] = {
		{ "a.anon", "a" }, { "Shop-2.ANON.", "shop-2" },
		{ "0123456789012345678901234567890123456789.anon.",
		  "0123456789012345678901234567890123456789" },
	};
	static const char *const bad[] = {
		"", ".anon", "shop", "-a.anon", "a-.anon", "a.b.anon", "a_b.anon", "shop.anon..",
		"shop.anon\n", "caf\xc3\xa9.anon", "0123456789012345678901234567890123456789a.anon",
		NAME,
	};
	char name[HORNET_NAME_MAX + 1];

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ASSERT_EQ(0, hornet_name_parse(good[i][0], name));
		EXPECT_STREQ(good[i][1], name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, hornet_name_parse(bad[i], name))
			TH_LOG("%s", bad[i]);
	}
}

TEST(resolve_reads_identities_itself)
{
	unsigned char key[HORNET_ADDR_LEN];
	char mistyped[] = NAME;

	ASSERT_EQ(0, hornet_resolve(NAME, key));
	EXPECT_EQ(31, key[31]);
	mistyped[3] = 'x';
	EXPECT_EQ(-EBADMSG, hornet_resolve(mistyped, key));
	EXPECT_EQ(-EINVAL, hornet_resolve(&NAME[1], key));
}

TEST(getaddrinfo_name)
{
	const struct addrinfo hints = { .ai_flags = AI_CANONNAME, .ai_protocol = IPPROTO_UDP };
	struct sockaddr_hornet expected;
	struct addrinfo *info;

	ASSERT_EQ(0, hornet_addr_parse(NAME ":7", &expected));
	ASSERT_EQ(0, hornet_getaddrinfo(NAME ".", "7", &hints, &info));
	EXPECT_EQ(expected_family(), info->ai_family);
	EXPECT_EQ(SOCK_DGRAM, info->ai_socktype);
	EXPECT_EQ(HORNET_PROTO_ONION, info->ai_protocol);
	ASSERT_EQ(sizeof(expected), info->ai_addrlen);
	EXPECT_EQ(0, memcmp(&expected, info->ai_addr, sizeof(expected)));
	EXPECT_STREQ(NAME, info->ai_canonname);
	EXPECT_EQ(NULL, info->ai_next);
	hornet_freeaddrinfo(info);
}

TEST(getaddrinfo_passive)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE };
	char text[HORNET_ADDR_STRLEN];
	struct addrinfo *info;

	ASSERT_EQ(0, hornet_getaddrinfo(NULL, "7", &hints, &info));
	ASSERT_EQ(0, hornet_addr_format((void *)info->ai_addr, text, sizeof(text)));
	EXPECT_STREQ("*:7", text);
	hornet_freeaddrinfo(info);
}

TEST(getaddrinfo_stream)
{
	static const struct addrinfo hints[] = {
		{ .ai_socktype = SOCK_STREAM },
		{ .ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP },
		{ .ai_protocol = IPPROTO_TCP },
	};
	struct addrinfo *info;

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		ASSERT_EQ(0, hornet_getaddrinfo(NAME, "7", &hints[i], &info));
		EXPECT_EQ(SOCK_STREAM, info->ai_socktype);
		EXPECT_EQ(HORNET_PROTO_ONION, info->ai_protocol);
		hornet_freeaddrinfo(info);
	}
}

TEST(getaddrinfo_service_follows_the_type)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *info;

	if (!getservbyname("ssh", "tcp") || getservbyname("ssh", "udp"))
		SKIP(return, "/etc/services does not list ssh for TCP alone");
	EXPECT_EQ(EAI_SERVICE, hornet_getaddrinfo(NAME, "ssh", NULL, &info));
	ASSERT_EQ(0, hornet_getaddrinfo(NAME, "ssh", &hints, &info));
	EXPECT_EQ(22, ntohs(((struct sockaddr_hornet *)info->ai_addr)->shn_port));
	hornet_freeaddrinfo(info);
}

TEST(getaddrinfo_faults)
{
	static const struct {
		const char *node, *service;
		struct addrinfo hints;
		int error;
	} cases[] = {
		{ NULL, NULL, {}, EAI_NONAME },
		{ "localhost", "7", {}, EAI_NONAME },
		{ NAME, "65536", {}, EAI_SERVICE },
		{ NAME, "no-such-service", {}, EAI_SERVICE },
		{ NAME, "echo", { .ai_flags = AI_NUMERICSERV }, EAI_NONAME },
		{ NAME, "7", { .ai_flags = 1 << 20 }, EAI_BADFLAGS },
		{ NULL, "7", { .ai_flags = AI_CANONNAME }, EAI_BADFLAGS },
		{ NAME, "7", { .ai_family = AF_INET }, EAI_FAMILY },
		{ NAME, "7", { .ai_socktype = SOCK_RAW }, EAI_SOCKTYPE },
		{ NAME, "7", { .ai_protocol = IPPROTO_SCTP }, EAI_SOCKTYPE },
		{ NAME, "7", { .ai_socktype = SOCK_DGRAM, .ai_protocol = IPPROTO_TCP },
		  EAI_SOCKTYPE },
		{ NAME, "7", { .ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_UDP },
		  EAI_SOCKTYPE },
	};
	struct addrinfo *info;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(cases[i].error, hornet_getaddrinfo(cases[i].node, cases[i].service,
							     &cases[i].hints, &info))
			TH_LOG("in case %zu", i);
	}
}

TEST(every_reason_has_its_own_text)
{
	for (int reason = HORNET_REASON_NONE; reason <= HORNET_REASON_UNCERTIFIED; reason++) {
		const char *text = hornet_reason_text(reason);

		ASSERT_NE(NULL, text);
		for (int other = -1; other < reason; other++)
			EXPECT_STRNE(hornet_reason_text(other), text);
	}
	EXPECT_STREQ(hornet_reason_text(-1), hornet_reason_text(1000));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* An image's configuration, and its state on a disk. selftests/image/ has the real boots. */
#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/keys.h"
#include "image/provision.h"
#include "image/snapshot.h"
#include "kselftest_harness.h"

#define BASE		"[interface]\naddress = 192.0.2.2/24, 2001:db8::2/64\ngateway = 192.0.2.1\n"
#define SOCKS		"[client]\nsocks-lan = 192.0.2.2\n"
#define PORT		"[service]\nport = 80 to 192.0.2.9:8080\n"
#define CLIENT_KEY	"0100000000000000000000000000000000000000000000000000000000000000"
#define DISK_SIZE	(1 << 20)

static const char *const least[] = {
	[IMAGE_RELAY] = BASE, [IMAGE_AUTHORITY] = BASE, [IMAGE_CLIENT] = BASE SOCKS,
	[IMAGE_SERVICE] = BASE PORT,
};
static const u8 key[SLOTS_KEY_LEN] = { 1 }, other_key[SLOTS_KEY_LEN] = { 2 };
static struct image_settings settings;
static struct error err;

static int parse(enum image_role role, const char *text)
{
	return image_settings_parse(&settings, role, "f", text, strlen(text), &err);
}

TEST(every_role_is_locked)
{
	static const u32 roles[] = { ROLE_RELAY, ROLE_SERVER, 0, 0 };
	const struct config *node = &settings.node;

	for (int role = 0; role <= IMAGE_SERVICE; role++) {
		ASSERT_EQ(0, parse(role, least[role]))
			TH_LOG("%s", err.text);
		ASSERT_EQ(roles[role], node->roles);
		ASSERT_TRUE(node->locked && !node->log_peers && !node->ipsec && !node->guard_count);
		ASSERT_STREQ("device:/dev/tpmrm0", node->tpm);
		ASSERT_EQ(3U, node->shortest_path);
		ASSERT_EQ(roles[role] ? 2U : 0U, node->address_count);
		ASSERT_EQ(role == IMAGE_CLIENT, node->socks.any.sa_family != 0);
	}
}

TEST(allowed_settings_arrive)
{
	const struct config *node = &settings.node;

	ASSERT_EQ(0, parse(IMAGE_RELAY, "[Node]\r\nnickname = \"one\" # why\r\n" BASE "dns = ::2\n"
			   "[node]\naddress = 198.51.100.7:443\n[exit]\nenable = yes\ndeny = udp\n"
			   "[client]\npath-length = 4\nattested = require\n"))
		TH_LOG("%s", err.text);
	ASSERT_STREQ("one", node->nickname);
	ASSERT_EQ(1U, node->address_count);
	ASSERT_STREQ("198.51.100.7:443", endpoint_text(node->addresses).s);
	ASSERT_TRUE(node->exit && node->gateway && node->attested == ATTESTED_REQUIRE);
	ASSERT_EQ(4U, node->path_length);
	ASSERT_EQ(64, settings.interfaces[INTERFACE_MAIN].prefix_lens[1]);

	ASSERT_EQ(0, parse(IMAGE_SERVICE, BASE PORT "name = Shop\nclients = " CLIENT_KEY));
	ASSERT_STREQ("shop", settings.name);
	ASSERT_STREQ("192.0.2.9:8080", endpoint_text(&settings.service.ports[0].target).s);
	ASSERT_TRUE(settings.service.clients.private && settings.service.clients.keys[0][0] == 1);
}

TEST(weakening_settings_are_refused_by_name_and_line)
{
	static const char *const cases[][3] = {
		{ "node", "locked", "no" }, { "NODE", "Locked", "yes" }, { "node", "tpm", "cmd:x" },
		{ "node", "roles", "server" }, { "node", "user", "root" }, { "node", "ipsec", "yes" },
		{ "node", "descriptors", "/run" }, { "node", "streams", "no" },
		{ "node", "gateway", "yes" }, { "client", "shortest-path", "1" },
		{ "client", "guards", "mine" }, { "client", "socks", "no" }, { "log", "peers", "yes" },
		{ "server", "users", "100" }, { "authority", "user", "root" },
		{ "log", "link-keys", "/run/keys" },
		{ "ota", "roles", "host" }, { "node", "not-yet-invented", "1" },
	};
	char text[512], expected[128];

	for (int role = 0; role <= IMAGE_SERVICE; role++) {
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			snprintf(text, sizeof(text), "[%s]\n%s = %s\n%s", cases[i][0], cases[i][1],
				 cases[i][2], least[role]);
			snprintf(expected, sizeof(expected), "does not allow \"%s\"", cases[i][1]);
			ASSERT_EQ(-EINVAL, parse(role, text));
			ASSERT_TRUE(!strncmp(err.text, "f:2: ", 5) && strstr(err.text, expected))
				TH_LOG("%s", err.text);
		}
	}
}

TEST(errors_name_line_and_cause)
{
	static const struct {
		enum image_role role;
		const char *text, *error;
	} cases[] = {
		{ IMAGE_CLIENT, BASE SOCKS "\npath-length = 2", "f:7: \"path-length\" is 2, and" },
		{ IMAGE_CLIENT, BASE SOCKS "[exit]\nenable = yes", "f:7: the client image does not" },
		{ IMAGE_CLIENT, BASE, "f:1: [client] needs \"socks-lan\"" },
		{ IMAGE_CLIENT, BASE "[client]\nsocks-lan = 0.0.0.0", "f:5: socks-lan: " },
		{ IMAGE_CLIENT, BASE SOCKS "[lan]\naddress = 10.0.0.1/8", "f:1: [lan] needs \"mac\"" },
		{ IMAGE_RELAY, "", "f:1: [interface] needs \"address\"" },
		{ IMAGE_RELAY, BASE "address = dhcp", "f:4: address: \"dhcp\" is not" },
		{ IMAGE_RELAY, BASE "address = 10.0.0.1/33", "f:4: address: " },
		{ IMAGE_RELAY, BASE "gateway = 10.0.0.1", "f:4: gateway: the limit is one" },
		{ IMAGE_RELAY, BASE "mac = 52:54", "f:4: mac: " },
		{ IMAGE_RELAY, BASE "dns = ::2\ndns = ::3", "f:5: \"dns\" was already set in line 4" },
		{ IMAGE_RELAY, BASE "[node]\n\nport = 0", "f:6: port: a relay or server needs" },
		{ IMAGE_RELAY, BASE "[node]\nfamily = \"'a'\"", "f:5: family: " },
		{ IMAGE_RELAY, BASE "[node]\nfamily = a\rlocked = no", "f:6: the relay image does not" },
		{ IMAGE_RELAY, BASE "[exit]\nenable = yes", "f:1: an exit needs \"dns\"" },
		{ IMAGE_RELAY, BASE "[network]\ntoken = hornet", "f:5: token: " },
		{ IMAGE_RELAY, BASE "[state]\ndiscard = yes", "f:5: discard: give the name" },
		{ IMAGE_SERVICE, BASE, "f:1: [service] needs \"port\"" },
		{ IMAGE_SERVICE, BASE PORT "port = 81 to 127.0.0.1:1", "f:6: port: \"127.0.0.1:1\" is" },
		{ IMAGE_SERVICE, BASE PORT "port = 80 to 10.0.0.1:1", "f:6: port: port 80 is already" },
		{ IMAGE_SERVICE, BASE PORT "clients =", "f:6: clients: the list is empty" },
		{ IMAGE_SERVICE, BASE PORT "name = a.b", "f:6: name: " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(-EINVAL, parse(cases[i].role, cases[i].text))
			TH_LOG("%s", cases[i].error);
		ASSERT_EQ(0, strncmp(err.text, cases[i].error, strlen(cases[i].error)))
			TH_LOG("%s", err.text);
	}
}

TEST(socks_lan_takes_the_place_of_socks)
{
	static const char text[] = "[node]\nroles = client\n" SOCKS "socks = 1080";
	struct config config;

	ASSERT_EQ(0, config_parse(&config, "f", text, strlen(text) - strlen("socks = 1080"), &err));
	ASSERT_STREQ("192.0.2.2:4681", endpoint_text(&config.socks).s);
	ASSERT_EQ(-EINVAL, config_parse(&config, "f", text, strlen(text), &err));
}

/* Bytes that the disk takes before its power fails. */
static size_t power = SIZE_MAX;

/* In the place of libc's. */
ssize_t pwrite(int fd, const void *data, size_t len, off_t at)
{
	len = MIN(len, power);
	power -= len;
	errno = EIO;
	return len ? syscall(SYS_pwrite64, fd, data, len, at) : -1;
}

static struct slots new_disk(void)
{
	struct slots slots = { memfd_create("disk", 0), SLOT_HEAD_SIZE, DISK_SIZE, 0, 0, false };

	if (libraries_init(&err) || ftruncate(slots.fd, slots.start + slots.size))
		abort();
	return slots;
}

static int put(struct slots *slots, const char *text)
{
	struct bytes value = {};
	int ret;

	bytes_add(&value, text, strlen(text));
	ret = slots_write(slots, key, &value, &err);
	bytes_free(&value);
	return ret;
}

/* As after a reboot: the value, or the name of the error. */
static const char *get(struct slots *slots, const u8 *with)
{
	static struct text text;
	struct bytes value = {};
	int ret;

	*slots = (struct slots) { .fd = slots->fd, .start = slots->start, .size = slots->size };
	ret = slots_read(slots, with, &value, &err);
	if (!ret)
		snprintf(text.s, sizeof(text.s), "%.*s", (int)value.len, value.data);
	bytes_free(&value);
	return ret ? strerrorname_np(-ret) : text.s;
}

static void flip(const struct slots *slots, int slot, off_t at)
{
	u8 byte;

	at += slots->start + slot * DISK_SIZE / 2;
	if (pread(slots->fd, &byte, 1, at) != 1 || pwrite(slots->fd, &(u8){ byte ^ 1 }, 1, at) != 1)
		abort();
}

TEST(power_may_fail_at_any_byte)
{
	static const char *const values[] = { "ENOENT", "first", "the second", "3rd", "and the fourth" };

	for (size_t written = 0; written + 1 < ARRAY_SIZE(values); written++) {
		size_t budget = 0;

		for (bool done = false; !done; budget++) {
			struct slots slots = new_disk();
			const char *found;

			for (size_t i = 1; i <= written; i++)
				ASSERT_EQ(0, put(&slots, values[i]));
			power = budget;
			done = !put(&slots, values[written + 1]);
			power = SIZE_MAX;
			found = get(&slots, key);
			if (done || strcmp(found, values[written]) != 0)
				ASSERT_STREQ(values[written + 1], found);
			ASSERT_FALSE(slots.damaged && !written);
			/* Another failure must not take the copy that was left. */
			found = strdupa(found);
			power = 70;
			ASSERT_EQ(-EIO, put(&slots, "lost as well"));
			power = SIZE_MAX;
			ASSERT_STREQ(found, get(&slots, key));
			close(slots.fd);
		}
		ASSERT_GT(budget, 70U);
	}
}

TEST(damage_and_other_keys_are_told_from_an_empty_disk)
{
	struct slots slots = new_disk();
	struct text before, after;

	ASSERT_EQ(0, slots_name(&slots, &before, &err));
	ASSERT_EQ(0, put(&slots, "old"));
	ASSERT_EQ(0, put(&slots, "new"));
	ASSERT_STREQ("EBADMSG", get(&slots, other_key));
	/* Every byte after the magic and the version is authenticated. */
	for (off_t at = 12; at < 64; at++) {
		flip(&slots, 0, at);
		ASSERT_STREQ("old", get(&slots, key));
		flip(&slots, 0, at);
	}
	ASSERT_STREQ("new", get(&slots, key));
	flip(&slots, 0, SLOT_HEAD_SIZE);
	ASSERT_STREQ("old", get(&slots, key));
	ASSERT_TRUE(slots.damaged);
	flip(&slots, 1, SLOT_HEAD_SIZE);
	ASSERT_STREQ("EBADMSG", get(&slots, key));
	flip(&slots, 1, 10);
	ASSERT_STREQ("EPROTO", get(&slots, key));
	ASSERT_EQ(1, slots_name(&slots, &after, &err));
	ASSERT_STRNE(before.s, after.s);
	ASSERT_EQ(0, slots_erase(&slots, &err));
	ASSERT_STREQ("ENOENT", get(&slots, key));
}

TEST(too_large_a_value_leaves_the_old_one)
{
	struct slots slots = new_disk();
	struct bytes value = {};

	ASSERT_EQ(0, put(&slots, "old"));
	bytes_grow(&value, slots_capacity(&slots) + 1);
	ASSERT_EQ(-ENOSPC, slots_write(&slots, key, &value, &err));
	ASSERT_STREQ("old", get(&slots, key));
	bytes_free(&value);
}

static int remove_one(const char *path, const struct stat *info __always_unused,
		      int type __always_unused, struct FTW *place __always_unused)
{
	return remove(path);
}

FIXTURE(folders) {
	char top[32];
	struct folder daemon;
};

FIXTURE_SETUP(folders)
{
	snprintf(self->top, sizeof(self->top), "/tmp/image_test.XXXXXX");
	ASSERT_TRUE(mkdtemp(self->top) && !chdir(self->top));
	ASSERT_EQ(0, folder_make("from/daemon", &err) ?: folder_make("to", &err) ?:
		     folder_open(&self->daemon, "from/daemon", &err) ?:
		     file_write(&self->daemon, KEYS_FILE, "keys", 4, 0600, &err));
}

FIXTURE_TEARDOWN(folders)
{
	nftw(self->top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

TEST_F(folders, snapshot_keeps_files_but_no_ceilings_drafts_or_links)
{
	struct bytes snapshot = {};
	struct stat info;
	char text[16];

	ASSERT_EQ(0, file_write(&self->daemon, CEILINGS_FILE, "1", 1, 0600, &err) ?:
		     file_write(&self->daemon, ".draft.new", "1", 1, 0600, &err) ?:
		     file_write(&self->daemon, "empty", "", 0, 0644, &err) ?:
		     symlink(KEYS_FILE, "from/daemon/link") ?: chmod("from/daemon", 0750));
	ASSERT_EQ(-ENOSPC, snapshot_take("from", SNAPSHOT_UNIT - 1, &snapshot, &err));
	ASSERT_EQ(0, snapshot_take("from", SNAPSHOT_UNIT, &snapshot, &err));
	ASSERT_EQ((size_t)SNAPSHOT_UNIT, snapshot.len);
	ASSERT_EQ(0, snapshot_restore("to", snapshot.data, snapshot.len, &err));
	bytes_free(&snapshot);

	ASSERT_EQ(4, file_read(NULL, "to/daemon/" KEYS_FILE, text, sizeof(text), &err));
	ASSERT_STREQ("keys", text);
	ASSERT_TRUE(!stat("to/daemon", &info) && info.st_mode == (S_IFDIR | 0750));
	ASSERT_TRUE(!stat("to/daemon/" KEYS_FILE, &info) && info.st_mode == (S_IFREG | 0600));
	/* Nothing else is there. */
	ASSERT_EQ(0, unlink("to/daemon/" KEYS_FILE) ?: unlink("to/daemon/empty") ?:
		     rmdir("to/daemon"));
}

TEST_F(folders, stamp_follows_what_a_snapshot_keeps)
{
	u8 first[DIGEST_LEN], second[DIGEST_LEN];

	ASSERT_EQ(0, snapshot_stamp("from", first, &err) ?:
		     file_write(&self->daemon, CEILINGS_FILE, "1", 1, 0600, &err) ?:
		     snapshot_stamp("from", second, &err));
	ASSERT_EQ(0, memcmp(first, second, DIGEST_LEN));
	ASSERT_EQ(0, file_write(&self->daemon, KEYS_FILE, "KEYS", 4, 0600, &err) ?:
		     snapshot_stamp("from", second, &err));
	ASSERT_NE(0, memcmp(first, second, DIGEST_LEN));
}

TEST_F(folders, snapshot_cannot_name_a_file_outside)
{
	static const u8 snapshot[] = { 2, 4, [16] = '.', '.', '/', 'x' };

	ASSERT_EQ(-EBADMSG, snapshot_restore("to", snapshot, sizeof(snapshot), &err));
	ASSERT_NE(0, access("x", F_OK));
}

TEST_HARNESS_MAIN

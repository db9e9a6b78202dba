// SPDX-License-Identifier: GPL-2.0
/* Finds names and exits, for the forwarder and for devices. */
#include "forwarder.h"

#define WAITING_MAX	2048
#define FAILURE_MS	(5 * MINUTE * 1000)

struct waiting_errand {
	LIST_ENTRY(waiting_errand) entry;
	u32 id, device;
	uid_t uid;
	char name[HORNET_NAME_MAX + 1];
};

/* A device's user, or for SOCKS the forwarder's. False if the device has gone. */
static bool user_of(struct daemon *daemon, u32 device, uid_t *uid)
{
	struct nl *nl = &daemon->commands;

	*uid = geteuid();
	if (!device)
		return true;
	mnl_attr_put_u32(nl_begin(nl, HORNET_CMD_DEVICE_GET), HORNET_A_DEVICE_ID, device);
	if (nl_call(nl))
		return false;
	*uid = nl_number(&nl->reply, HORNET_A_DEVICE_UID);
	return true;
}

static int map(struct daemon *daemon, u32 device, struct outcome *outcome)
{
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_DEVICE_MAP);

	mnl_attr_put_u32(request, HORNET_A_DEVICE_ID, device);
	mnl_attr_put(request, HORNET_A_DEVICE_IDENTITY, IDENTITY_LEN, outcome->identity);
	if (nl_call(nl))
		return EIO;
	outcome->address4.s_addr = nl_number(&nl->reply, HORNET_A_DEVICE_ADDRESS4);
	nl_copy(&nl->reply, HORNET_A_DEVICE_ADDRESS6, &outcome->address6, sizeof(outcome->address6));
	return 0;
}

/* The forwarder gives up by itself on an outcome that is lost. */
static void conclude(struct daemon *daemon, u32 id, u32 device, int result, const u8 *identity)
{
	struct outcome outcome = { .kind = MESSAGE_OUTCOME, .id = id, .error = -result };

	if (!result)
		memcpy(outcome.identity, identity, IDENTITY_LEN);
	if (!result && device)
		outcome.error = map(daemon, device, &outcome);
	forwarder_tell(daemon, &outcome, sizeof(outcome));
}

static int find_name(struct daemon *daemon, const struct errand *errand, uid_t uid, u8 *identity)
{
	struct waiting_errand wanted = { .id = errand->id, .device = errand->device, .uid = uid };
	struct gateway *gateway = &daemon->gateway;
	struct waiting_errand *waiting;
	int ret;

	if (hornet_name_parse(errand->name, wanted.name))
		return hornet_identity_parse(errand->name, identity) ? -ENOENT : 0;
	ret = resolve_name(daemon, uid, wanted.name, identity);
	if (ret != -EINPROGRESS)
		return ret;
	waiting = gateway->errand_count < WAITING_MAX ? malloc(sizeof(*waiting)) : NULL;
	if (!waiting)
		return -EAGAIN;
	*waiting = wanted;
	LIST_INSERT_HEAD(&gateway->errands, waiting, entry);
	gateway->errand_count++;
	return ret;
}

void errands_wake(struct daemon *daemon, uid_t uid, const char *name, int result,
		  const u8 *identity)
{
	struct waiting_errand *waiting, *next;

	for (waiting = LIST_FIRST(&daemon->gateway.errands); waiting; waiting = next) {
		next = LIST_NEXT(waiting, entry);
		if (waiting->uid != uid || strcmp(waiting->name, name) != 0)
			continue;
		conclude(daemon, waiting->id, waiting->device, result, identity);
		LIST_REMOVE(waiting, entry);
		daemon->gateway.errand_count--;
		free(waiting);
	}
}

void errand_handle_failure(struct daemon *daemon, const struct nl_message *event)
{
	const u8 *identity = nl_bytes(event, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN);
	const struct descriptor *node = identity ? directory_find(&daemon->directory, identity) : NULL;
	u16 port = nl_number(event, HORNET_A_SESSION_PORT);
	struct gateway *gateway = &daemon->gateway;
	struct exit_failure *failure;

	if (!node || !policy_is_offered(&node->exit) ||
	    (port != HORNET_IP_PORT_EXIT && port != EXIT_PORT))
		return;
	failure = &gateway->failures[gateway->failure_count++ % EXIT_FAILURES_MAX];
	memcpy(failure->identity, identity, IDENTITY_LEN);
	failure->uid = nl_number(event, HORNET_A_SESSION_UID);
	failure->ends_ms = monotonic_ms() + FAILURE_MS;
}

struct chooser {
	const struct gateway *gateway;
	uid_t uid, forwarder_uid;
	s64 now_ms;
};

/* One user's failures, which that user can bring about, do not steer another. */
static bool has_failed(const u8 *identity, void *data)
{
	const struct chooser *chooser = data;

	for (int i = 0; i < EXIT_FAILURES_MAX; i++) {
		const struct exit_failure *failure = &chooser->gateway->failures[i];

		if (chooser->now_ms < failure->ends_ms && same_key(failure->identity, identity) &&
		    (failure->uid == chooser->uid || failure->uid == chooser->forwarder_uid))
			return true;
	}
	return false;
}

static const struct descriptor *find_exit(struct daemon *daemon, u32 device, uid_t uid,
					  struct exit_wish *wish)
{
	struct chooser chooser = { &daemon->gateway, uid, geteuid(), monotonic_ms() };
	struct exit_rules rules = {
		&daemon->directory, &daemon->guards, daemon->identity, node_time(daemon), has_failed,
		&chooser,
	};

	if (device)
		crypto_generichash(wish->seed, sizeof(wish->seed), (const u8 *)&device,
				   sizeof(device), daemon->gateway.secret,
				   sizeof(daemon->gateway.secret));
	node_rescan(daemon);
	guard_update(daemon);
	return exit_choose(&rules, wish);
}

void errand_run(struct daemon *daemon, struct errand *errand)
{
	const struct descriptor *exit;
	u8 identity[IDENTITY_LEN];
	uid_t uid;
	int ret;

	errand->name[sizeof(errand->name) - 1] = '\0';
	if (!user_of(daemon, errand->device, &uid)) {
		conclude(daemon, errand->id, 0, -ENODEV, NULL);
	} else if (errand->kind == MESSAGE_NAME) {
		ret = find_name(daemon, errand, uid, identity);
		if (ret != -EINPROGRESS)
			conclude(daemon, errand->id, errand->device, ret, identity);
	} else {
		exit = find_exit(daemon, errand->device, uid, &errand->wish);
		conclude(daemon, errand->id, 0, exit ? 0 : -ENOENT,
			 exit ? descriptor_identity(exit) : NULL);
	}
}

void errand_handle_exit_request(struct daemon *daemon, const struct nl_message *event)
{
	u32 device = nl_number(event, HORNET_A_DEVICE_ID);
	const struct descriptor *exit = NULL;
	struct exit_wish wish = {};
	struct nlmsghdr *request;
	uid_t uid;

	if (!nl_copy(event, HORNET_A_DEVICE_DESTINATION, &wish.to, sizeof(wish.to)))
		return;
	if (daemon->gateway.on && user_of(daemon, device, &uid))
		exit = find_exit(daemon, device, uid, &wish);
	request = nl_begin(&daemon->commands, HORNET_CMD_EXIT_SET);
	mnl_attr_put_u32(request, HORNET_A_DEVICE_ID, device);
	mnl_attr_put(request, HORNET_A_DEVICE_DESTINATION, sizeof(wish.to), &wish.to);
	if (exit) {
		mnl_attr_put(request, HORNET_A_DEVICE_IDENTITY, IDENTITY_LEN,
			     descriptor_identity(exit));
		mnl_attr_put(request, HORNET_A_DEVICE_POLICY, hornet_policy_len(&exit->exit),
			     &exit->exit);
	}
	nl_call(&daemon->commands);
}

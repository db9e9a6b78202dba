// SPDX-License-Identifier: GPL-2.0
/* The devices that hornetd has its parent make, and those that it uses itself. */
#include "common/pass.h"
#include "daemon.h"

#define PARENT_SECONDS	20

/* True if it was for @awaited, which is then left in @reply. */
static bool take_reply(struct daemon *daemon, u32 awaited, struct warden_reply *reply)
{
	if (reply->ticket == awaited)
		return true;
	server_finish(daemon, reply->ticket, &reply->trouble);
	return false;
}

static void on_reply(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	struct warden_reply reply;
	ssize_t len = recv(fd, &reply, sizeof(reply), MSG_DONTWAIT);

	if (len == sizeof(reply))
		take_reply(daemon, 0, &reply);
	else if (len >= 0 || errno != EAGAIN)
		exit_without_parent(daemon);
}

int gateway_watch(struct daemon *daemon, struct error *err)
{
	struct gateway *gateway = &daemon->gateway;
	const struct timeval patience = { .tv_sec = PARENT_SECONDS };
	struct event *readable = event_new(daemon->base, gateway->channel, EV_READ | EV_PERSIST,
					   on_reply, daemon);

	randombytes_buf(gateway->secret, sizeof(gateway->secret));
	if (!readable || event_add(readable, NULL) ||
	    setsockopt(gateway->channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)))
		return error_errno(err, "cannot start the event loop");
	return 0;
}

static int tell_parent(struct gateway *gateway, struct warden_request *request, int caller,
		       struct error *err)
{
	gateway->last_ticket = gateway->last_ticket % UINT32_MAX + 1;
	request->ticket = gateway->last_ticket;
	if (pass_send(gateway->channel, request, sizeof(*request), caller, MSG_DONTWAIT) < 0)
		return error_set(err, -EBUSY, "hornetd's parent does not keep up; try again");
	return 0;
}

int gateway_ask_parent(struct daemon *daemon, struct warden_request *request, struct error *err)
{
	struct warden_reply reply;
	ssize_t len;

	if (tell_parent(&daemon->gateway, request, -1, err))
		return -EBUSY;
	do {
		len = recv(daemon->gateway.channel, &reply, sizeof(reply), 0);
		if (len != sizeof(reply) && (len >= 0 || errno != EINTR))
			return error_set(err, -ETIMEDOUT, "hornetd's parent does not answer");
	} while (len < 0 || !take_reply(daemon, request->ticket, &reply));
	*err = reply.trouble;
	return *err->text ? -EIO : 0;
}

u32 gateway_make_device(struct daemon *daemon, int caller, const char *paths,
			struct error *err)
{
	int mode = paths ? paths_mode_parse(paths, err) : (int)daemon->config.paths;
	struct warden_request request = {
		.kind = WARDEN_DEVICE,
		.device = { .pool = daemon->config.pool, .paths = mode },
	};

	if (!daemon->gateway.on)
		return error_set(err, 0, "hornetd's gateway is off; %s, and restart it",
				 "join a network or set \"gateway = yes\" in [node]");
	if (mode < 0)
		return 0;
	return tell_parent(&daemon->gateway, &request, caller, err) ? 0 : request.ticket;
}

struct search {
	bool (*is)(const struct nl_message *device);
	u32 id;
};

static void consider(const struct nl_message *device, void *data)
{
	struct search *search = data;

	if (!search->id && search->is(device))
		search->id = nl_number(device, HORNET_A_DEVICE_ID);
}

u32 gateway_find_device(struct daemon *daemon, bool (*is)(const struct nl_message *device))
{
	struct search search = { is, 0 };

	nl_dump(&daemon->commands, HORNET_CMD_DEVICE_GET, consider, &search);
	return search.id;
}

static bool is_resolver(const struct nl_message *device)
{
	return nl_has(device, HORNET_A_DEVICE_RESOLVER);
}

static int set_host(struct daemon *daemon, const u8 *identity, u8 host)
{
	u32 id = gateway_find_device(daemon, is_resolver);
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_DEVICE_SERVE);

	mnl_attr_put_u32(request, HORNET_A_DEVICE_ID, id);
	mnl_attr_put(request, HORNET_A_DEVICE_IDENTITY, IDENTITY_LEN, identity);
	mnl_attr_put_u8(request, HORNET_A_DEVICE_HOST, host);
	return nl_call(&daemon->commands);
}

/* With NULL, a free one. */
static struct place *find_place(struct gateway *gateway, const u8 *identity)
{
	for (struct place *place = gateway->places; place < gateway->places + SERVICES_MAX; place++)
		if (identity ? place->taken && same_key(place->identity, identity) : !place->taken)
			return place;
	return NULL;
}

u8 gateway_serve(struct daemon *daemon, const u8 *identity)
{
	struct gateway *gateway = &daemon->gateway;
	struct place *place = find_place(gateway, identity) ?: find_place(gateway, NULL);
	u8 host;

	if (!gateway->on || *gateway->inside_trouble.text || !place)
		return 0;
	host = HORNET_HOST_SELF + 1 + (place - gateway->places);
	if (!place->taken && set_host(daemon, identity, host))
		return 0;
	memcpy(place->identity, identity, IDENTITY_LEN);
	place->taken = true;
	return host;
}

void gateway_unserve(struct daemon *daemon, const u8 *identity)
{
	struct place *place = find_place(&daemon->gateway, identity);

	if (!place)
		return;
	set_host(daemon, identity, 0);
	place->taken = false;
}

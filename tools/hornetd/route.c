// SPDX-License-Identifier: GPL-2.0
/* Gives the kernel what a setup yielded. */
#include "setup.h"

static void put_layers(struct nlmsghdr *request, int type, const struct hornet_layers *layers)
{
	mnl_attr_put(request, type, layers->count * sizeof(layers->keys[0]), layers->keys);
}

void route_put_forward(struct nlmsghdr *request, const struct route *route)
{
	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, route->first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_FORWARD_AHDR, sizeof(route->routes.forward_ahdr),
		     &route->routes.forward_ahdr);
	put_layers(request, HORNET_A_SESSION_FORWARD_LAYERS, &route->routes.forward);
}

struct nlmsghdr *route_begin_session(struct daemon *daemon, const struct route *route, u32 flow,
				     u32 expiry, const struct hornet_ahdr *backward)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_SESSION_NEW);

	mnl_attr_put_u32(request, HORNET_A_SESSION_ID, route->id);
	mnl_attr_put_u32(request, HORNET_A_SESSION_FLOW, flow);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, expiry);
	route_put_forward(request, route);
	mnl_attr_put(request, HORNET_A_SESSION_BACKWARD_AHDR, sizeof(*backward), backward);
	put_layers(request, HORNET_A_SESSION_BACKWARD_LAYERS, &route->routes.backward);
	nl_put_relays(request, HORNET_A_SESSION_FORWARD_PATH, &route->forward);
	nl_put_relays(request, HORNET_A_SESSION_BACKWARD_PATH, &route->backward);
	return request;
}

/* The flow may have ended meanwhile. If the clock jumped past the expiry, it asks again. */
enum hornet_reason route_session_reason(int ret)
{
	return ret == -ENOBUFS || ret == -ENOMEM ? HORNET_REASON_LIMIT : HORNET_REASON_NONE;
}

struct nlmsghdr *route_begin_tunnel(struct daemon *daemon, const struct route *route)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_TUNNEL_SET);

	mnl_attr_put_u32(request, HORNET_A_SESSION_ID, route->id);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, route->expiry);
	put_layers(request, HORNET_A_SESSION_BACKWARD_LAYERS, &route->routes.backward);
	return request;
}

/* A failure is harmless: the tunnel ends with its expiry. */
void route_remove_tunnel(struct daemon *daemon, const struct route *route)
{
	mnl_attr_put_u32(nl_begin(&daemon->commands, HORNET_CMD_TUNNEL_DEL), HORNET_A_SESSION_ID,
			 route->id);
	nl_call(&daemon->commands);
}

int route_send_inner(struct daemon *daemon, const struct route *route,
		     const struct hornet_ahdr *far, const struct hornet_inner *inner)
{
	struct hornet_data_cell cell = {
		.chdr = hornet_chdr(HORNET_CELL_DATA, 0), .ahdr = route->routes.forward_ahdr,
	};
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_CELL_SEND);
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	memcpy(&cell.body, inner->message, sizeof(inner->message));
	hornet_nest(&cell.body, far, inner->handle);
	hornet_body_unlayer(crypto, &route->routes.forward, &cell.body);
	hornet_crypto_end(crypto);
	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, route->first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_CELL, sizeof(cell), &cell);
	return nl_call(&daemon->commands);
}

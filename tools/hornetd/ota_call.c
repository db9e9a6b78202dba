// SPDX-License-Identifier: GPL-2.0
/*
 * A source's handshakes. Each try finds the listener, gets a certificate from
 * the router if the socket wants one, gets addresses, and sends Noise 1.
 */
#include "ota.h"

#define CALLS_MAX	4096
#define CALLS_PER_USER	1024
/* As many as a listener keeps keys for. */
#define TRIES_KEPT	4
/* Tries without an answer, after which the listener may have moved. */
#define DOUBT_EVERY	3

#define TRY_MS		1000
#define POLL_MS		100	/* for the directory, or for an SA */
#define ROUTER_MS	15000	/* that a new flow waits for the router's first word */
/* A call lasts while the kernel goes on asking. Nothing else tells that its socket has closed. */
#define FORGET_MS	4000

struct ota_call {
	LIST_ENTRY(ota_call) entry;
	struct daemon *daemon;
	struct event *timer;
	u32 flow, uid;
	u8 identity[IDENTITY_LEN];
	bool recovering, certified;
	bool router_heard;
	s64 began_ms, asked_ms;

	struct ota_certificate listener;	/* zeros, or one that has been checked */
	/* A call that is met stays until the kernel's queued repeats of it have been read. */
	enum { CALL_IDLE, CALL_CERTIFYING, CALL_ADDRESSING, CALL_MET } state;
	struct keypair ephemeral;
	struct ota_hello hello;
	unsigned int tries;			/* that were sent */
	struct noise sent[TRIES_KEPT];
};

static struct ota_call *find(const struct daemon *daemon, u32 flow)
{
	struct ota_call *call;

	LIST_FOREACH(call, &daemon->ota_host.calls, entry)
		if (call->flow == flow)
			return call;
	return NULL;
}

static void end(struct ota_call *call, enum hornet_reason reason)
{
	if (reason) {
		source_fail(call->daemon, call->flow, reason);
		log_peer(call->daemon, "no flow with %s: %s", identity_text(call->identity).s,
			 hornet_reason_text(reason));
	}
	LIST_REMOVE(call, entry);
	event_free(call->timer);
	explicit_bzero(call, sizeof(*call));
	free(call);
}

/* As ota_listener_find(). */
static int find_listener(struct ota_call *call)
{
	struct daemon *daemon = call->daemon;
	struct ota_certificate found;
	int ret;

	ret = ota_listener_find(daemon, call->identity, call->uid, &found);
	if (ret || !memcmp(&found, &call->listener, sizeof(found)))
		return ret;
	ret = ota_certificate_check(&found, &daemon->config.ota.trust, node_time(daemon));
	if (!ret)
		call->listener = found;
	else
		ota_listener_doubt(daemon, call->identity, call->uid);
	return ret;
}

static bool ask_addresses(struct ota_call *call)
{
	call->state = CALL_ADDRESSING;
	return ota_ask_addresses(call->daemon, call->flow, call->tries, OTA_HELLO_ADDRESSES);
}

static bool begin_try(struct ota_call *call)
{
	keypair_create(&call->ephemeral);
	if (!call->certified)
		return ask_addresses(call);
	call->state = CALL_CERTIFYING;
	return ota_ask_certificate(call->daemon, call->flow, call->ephemeral.public);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct ota_call *call = data;
	s64 now = monotonic_ms();
	int ret;

	if (call->state == CALL_MET || now >= call->asked_ms + FORGET_MS) {
		end(call, HORNET_REASON_NONE);
		return;
	}
	ret = call->daemon->config.ota.roles == HORNET_OTA_ROLE_HOST ? find_listener(call) :
									HORNET_REASON_NO_OTA;
	if (ret == -EINPROGRESS)
		call->began_ms = now;
	else if (!ret && !call->router_heard && now >= call->began_ms + ROUTER_MS)
		ret = HORNET_REASON_NO_ROUTER;

	/* What a flow has once had may come back, and the kernel knows when to give up. */
	if (ret > 0 && (!call->recovering || ret == HORNET_REASON_NO_OTA))
		end(call, ret);
	else if (ret > 0 && ret != HORNET_REASON_NO_ROUTER)
		timer_start(call->timer, TRY_MS);
	else
		timer_start(call->timer, ret >= 0 && begin_try(call) ? TRY_MS : POLL_MS);
}

void ota_call_take_certificate(struct daemon *daemon, u32 flow,
			       const struct ota_certificate *certificate)
{
	struct ota_call *call = find(daemon, flow);

	if (!call || call->state != CALL_CERTIFYING ||
	    !same_key(certificate->key, call->ephemeral.public))
		return;
	call->hello.certificate = *certificate;
	ask_addresses(call);
}

bool ota_call_take_addresses(struct daemon *daemon, const struct hornet_access_addresses *given)
{
	struct ota_call *call = find(daemon, be32toh(given->head.fid));
	struct ota_handshake message;

	if (!call || call->state != CALL_ADDRESSING || given->count != OTA_HELLO_ADDRESSES)
		return call;
	call->state = CALL_IDLE;
	call->router_heard = true;
	call->hello.time = htobe64(node_time(daemon));
	memcpy(call->hello.addresses, given->addresses, sizeof(call->hello.addresses));
	if (call->certified)
		call->hello.addresses[0] = call->hello.certificate.address;

	if (!ota_initiate(&call->sent[call->tries % TRIES_KEPT], call->identity, &call->listener,
			  &call->ephemeral, &call->hello, &message)) {
		end(call, HORNET_REASON_UNTRUSTED);
		return true;
	}
	ota_send_handshake(daemon, call->flow, &message);
	if (++call->tries % DOUBT_EVERY == 0)
		ota_listener_doubt(daemon, call->identity, call->uid);
	return true;
}

static enum hornet_reason connect_flow(struct ota_call *call, const struct noise *noise,
				       const struct ota_answer *answer)
{
	enum hornet_reason reason = ota_answer_reason(answer, &call->listener);
	struct nlmsghdr *request;
	int ret;

	if (reason)
		return reason;
	request = ota_begin_offer(call->daemon, HORNET_CMD_OTA_CONNECT, noise, answer->addresses,
				  ARRAY_SIZE(answer->addresses));
	mnl_attr_put_u32(request, HORNET_A_OTA_FLOW, call->flow);
	nl_put_flag(request, HORNET_A_OTA_KNOWN, answer->flags & OTA_FLAG_KNOWN);
	nl_put_flag(request, HORNET_A_OTA_PADDED, answer->flags & OTA_FLAG_PADDED);
	ret = nl_call(&call->daemon->commands);
	return ret && ret != -ENOENT ? HORNET_REASON_LIMIT : HORNET_REASON_NONE;
}

static void conclude(struct ota_call *call, enum hornet_reason reason)
{
	if (reason) {
		end(call, reason);
		return;
	}
	call->state = CALL_MET;
	timer_start(call->timer, 0);
}

void ota_call_take_answer(struct daemon *daemon, const struct ota_handshake *message)
{
	struct ota_call *call = find(daemon, be32toh(message->packet.head.fid));
	struct ota_answer answer;

	if (!call || call->state == CALL_MET)
		return;
	for (unsigned int age = 1; age <= MIN(call->tries, TRIES_KEPT); age++) {
		struct noise *noise = &call->sent[(call->tries - age) % TRIES_KEPT];

		if (noise_read_second(noise, message->noise, &answer, sizeof(answer))) {
			conclude(call, connect_flow(call, noise, &answer));
			break;
		}
	}
	explicit_bzero(&answer, sizeof(answer));
}

static bool has_room(const struct daemon *daemon, u32 uid)
{
	unsigned int total = 0, same_user = 0;
	const struct ota_call *call;

	LIST_FOREACH(call, &daemon->ota_host.calls, entry) {
		total++;
		same_user += call->uid == uid;
	}
	return total < CALLS_MAX && same_user < CALLS_PER_USER;
}

static void read_request(struct ota_call *call, const struct nl_message *event)
{
	nl_copy(event, HORNET_A_SESSION_IDENTITY, call->identity, sizeof(call->identity));
	nl_copy(event, HORNET_A_SESSION_TOKEN, call->hello.token, sizeof(call->hello.token));
	call->hello.port = htobe16(nl_number(event, HORNET_A_SESSION_PORT));
	call->recovering = nl_number(event, HORNET_A_SESSION_CAUSE) != HORNET_CAUSE_NEW;
	call->certified = nl_has(event, HORNET_A_SESSION_CERTIFIED);
	call->hello.flags = (nl_has(event, HORNET_A_SESSION_PADDED) ? OTA_FLAG_PADDED : 0) |
			    (call->certified ? OTA_FLAG_CERTIFICATE : 0);
}

void ota_call_handle_request(struct daemon *daemon, const struct nl_message *event)
{
	u32 flow = nl_number(event, HORNET_A_SESSION_FLOW);
	u32 uid = nl_number(event, HORNET_A_SESSION_UID);
	struct ota_call *call = find(daemon, flow);

	if (call) {
		call->asked_ms = monotonic_ms();
		return;
	}
	/* The kernel asks again each second, and fails the flow itself in the end. */
	if (!has_room(daemon, uid))
		return;
	call = calloc(1, sizeof(*call));
	if (call)
		call->timer = setup_timer_new(daemon, on_timer, call);
	if (!call || !call->timer) {
		free(call);
		source_fail(daemon, flow, HORNET_REASON_LIMIT);
		return;
	}
	call->daemon = daemon;
	call->flow = flow;
	call->uid = uid;
	call->began_ms = monotonic_ms();
	call->asked_ms = call->began_ms;
	read_request(call, event);
	LIST_INSERT_HEAD(&daemon->ota_host.calls, call, entry);
	timer_start(call->timer, 0);
}

void ota_call_forget(struct daemon *daemon, u32 flow)
{
	struct ota_call *call = find(daemon, flow);

	if (call)
		end(call, HORNET_REASON_NONE);
}

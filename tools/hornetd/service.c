// SPDX-License-Identifier: GPL-2.0
/* Keeps the hosted services in line with their files, and the kernel in line with them. */
#include <unistd.h>

#include "forwarder.h"
#include "service.h"

/* A service that starts needs a few round trips, which is no trouble yet. */
#define STARTING_MS	20000

void service_notes(const struct service *service, struct note notes[SERVICE_POINTS])
{
	unsigned int count = 0;

	memset(notes, 0, SERVICE_POINTS * sizeof(*notes));
	for (int i = 0; i < SERVICE_POINTS; i++) {
		if (!service->points[i].way)
			continue;
		notes[count] = service->points[i].way->note;
		notes[count++].work_bits = service->work_bits;
	}
}

/* The forwarder runs as this user. */
static void tell_kernel(struct service *service)
{
	struct nl *nl = &service->daemon->commands;
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_SERVICE_SET);
	struct note notes[SERVICE_POINTS];
	unsigned int count = 0;

	service_notes(service, notes);
	while (count < SERVICE_POINTS && notes[count].expiry)
		count++;
	mnl_attr_put(request, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN,
		     service->settings.identity.public);
	mnl_attr_put_u32(request, HORNET_A_SESSION_UID, geteuid());
	mnl_attr_put(request, HORNET_A_SESSION_NOTES, count * sizeof(*notes), notes);
	if (nl_call(nl))
		error_format(&service->trouble, "the kernel refused it: %s", nl->err.text);
}

void service_changed(struct service *service)
{
	tell_kernel(service);
	if (!service->changed)
		service->publish_ms = MAX(service->publish_ms, monotonic_ms());
	service->changed = true;
	publish_tick(service);
}

static void remove_from_kernel(struct daemon *daemon, const u8 *identity)
{
	mnl_attr_put(nl_begin(&daemon->commands, HORNET_CMD_SERVICE_DEL), HORNET_A_SESSION_IDENTITY,
		     IDENTITY_LEN, identity);
	nl_call(&daemon->commands);
}

/* Its flows end too, or they would be told the new ways. */
static void shut_out(struct service *service)
{
	points_clear(service);
	introductions_cancel(service);
	remove_from_kernel(service->daemon, service->settings.identity.public);
	service->published_until = 0;
}

static void service_free(struct service *service)
{
	shut_out(service);
	gateway_unserve(service->daemon, service->settings.identity.public);
	for (size_t i = 0; i < ARRAY_SIZE(service->publications); i++)
		inquiry_stop(&service->publications[i]);
	LIST_REMOVE(service, entry);
	explicit_bzero(service, sizeof(*service));
	free(service);
}

static struct service *find(const struct daemon *daemon, const u8 *identity)
{
	struct service *service;

	LIST_FOREACH(service, &daemon->services, entry)
		if (same_key(service->settings.identity.public, identity))
			return service;
	return NULL;
}

/* Whether someone who could come before no longer may. */
static bool narrows(const struct client_list *old, const struct client_list *new)
{
	for (unsigned int i = 0; new->private && i < old->count; i++)
		if (!memmem(new->keys, new->count * KEY_LEN, old->keys[i], KEY_LEN))
			return true;
	return new->private && !old->private;
}

static bool same_clients(const struct client_list *a, const struct client_list *b)
{
	return a->private == b->private && a->count == b->count &&
	       !memcmp(a->keys, b->keys, a->count * KEY_LEN);
}

struct reload {
	struct daemon *daemon;
	unsigned int count;
};

static int take_settings(struct reload *reload, const struct service_settings *settings,
			 struct error *err)
{
	static const struct client_list anyone;
	struct service *service = find(reload->daemon, settings->identity.public);

	if (reload->count == SERVICES_MAX || (service && service->marked))
		return error_set(err, -ENOSPC, "the service \"%s\" is a copy, or one more than %d",
				 settings->label, SERVICES_MAX);
	if (!service) {
		service = calloc(1, sizeof(*service));
		if (!service)
			return error_set(err, -ENOMEM, "out of memory");
		service->daemon = reload->daemon;
		service->began_ms = monotonic_ms();
		/* The list may have changed while no daemon ran. */
		service->settings = *settings;
		service->settings.clients = anyone;
		LIST_INSERT_HEAD(&reload->daemon->services, service, entry);
	}
	reload->count++;
	service->marked = true;
	if (narrows(&service->settings.clients, &settings->clients))
		shut_out(service);
	if (!same_clients(&service->settings.clients, &settings->clients)) {
		service->changed = true;
		service->published_until = 0;
	}
	service->settings = *settings;
	tell_kernel(service);
	return 0;
}

static void load_file(const char *name, void *data)
{
	struct service_settings settings;
	struct reload *reload = data;
	struct error err;

	if (service_load(&settings, &reload->daemon->state, name, &err) ||
	    take_settings(reload, &settings, &err))
		reload->daemon->service_trouble = err;
	explicit_bzero(&settings, sizeof(settings));
}

static void note_identity(const struct nl_message *message, void *data)
{
	const u8 *identity = nl_bytes(message, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN);

	if (identity)
		bytes_add(data, identity, IDENTITY_LEN);
}

static void tell_forwarder(struct daemon *daemon)
{
	struct forwarder_table table = { .kind = MESSAGE_TABLE };
	const struct service *service;

	LIST_FOREACH(service, &daemon->services, entry) {
		const struct service_settings *settings = &service->settings;
		u8 host = gateway_serve(daemon, settings->identity.public);

		for (unsigned int i = 0; i < settings->port_count; i++) {
			struct forwarding *forwarding = &table.list[table.count++];

			memcpy(forwarding->identity, settings->identity.public, IDENTITY_LEN);
			forwarding->port = settings->ports[i];
			forwarding->host = host;
		}
	}
	if (!forwarder_tell(daemon, &table, sizeof(table)))
		error_format(&daemon->service_trouble, "the forwarder does not answer; reload");
}

void services_reload(struct daemon *daemon)
{
	struct reload reload = { .daemon = daemon };
	struct service *service, *next;
	struct bytes in_kernel = {};

	*daemon->service_trouble.text = '\0';
	if (!network_joined(&daemon->network))
		return;
	LIST_FOREACH(service, &daemon->services, entry)
		service->marked = false;
	folder_walk(&daemon->state, SERVICE_SUFFIX, load_file, &reload, &daemon->service_trouble);
	for (service = LIST_FIRST(&daemon->services); service; service = next) {
		next = LIST_NEXT(service, entry);
		if (!service->marked)
			service_free(service);
	}

	nl_dump(&daemon->commands, HORNET_CMD_SERVICE_GET, note_identity, &in_kernel);
	for (size_t at = 0; at < in_kernel.len; at += IDENTITY_LEN)
		if (!find(daemon, in_kernel.data + at))
			remove_from_kernel(daemon, in_kernel.data + at);
	bytes_free(&in_kernel);
	tell_forwarder(daemon);
	services_tick(daemon);
}

void services_tick(struct daemon *daemon)
{
	struct service *service;

	LIST_FOREACH(service, &daemon->services, entry) {
		points_tick(service);
		publish_tick(service);
	}
}

void services_count_load(struct daemon *daemon)
{
	struct service *service;

	LIST_FOREACH(service, &daemon->services, entry)
		introductions_tick(service, daemon->requests.behind);
}

static bool is_published(const struct service *service)
{
	return service->published_until > node_time(service->daemon);
}

/* NULL if there is none. */
static const char *trouble_of(const struct service *service)
{
	if (is_published(service))
		return NULL;
	if (*service->trouble.text)
		return service->trouble.text;
	return service->reason ? hornet_reason_text(service->reason) : NULL;
}

unsigned int services_unpublished(const struct daemon *daemon)
{
	const struct service *service;
	unsigned int count = 0;

	LIST_FOREACH(service, &daemon->services, entry)
		count += trouble_of(service) && monotonic_ms() >= service->began_ms + STARTING_MS;
	return count;
}

json_t *services_describe(const struct daemon *daemon)
{
	json_t *all = json_object();
	const struct service *service;

	LIST_FOREACH(service, &daemon->services, entry) {
		struct note notes[SERVICE_POINTS] = {};
		json_t *points = json_array();

		if (!daemon->config.locked)
			service_notes(service, notes);
		for (int i = 0; i < SERVICE_POINTS && notes[i].expiry; i++)
			json_array_append_new(points, json_pack("{ss sI}",
				"identity", identity_text(notes[i].point).s,
				"expires", (json_int_t)be32toh(notes[i].expiry)));
		json_object_set_new(all, service->settings.label, json_pack("{sb si so si ss*}",
			"published", is_published(service), "authorities", service->accepted,
			"points", points, "work_bits", service->work_bits,
			"trouble", trouble_of(service)));
	}
	return all;
}

// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "hosting.h"
#include "network.h"

struct text service_file_name(const char *label)
{
	struct text name;

	snprintf(name.s, sizeof(name.s), "%.*s" SERVICE_SUFFIX, DESCRIPTOR_NAME_MAX, label);
	return name;
}

static bool port_from_json(json_t *entry, struct service_port *port)
{
	const char *target = json_string_value(json_object_get(entry, "to"));
	s64 number;

	if (!store_get_number(entry, "port", UINT16_MAX, &number) || !number || !target)
		return false;
	port->port = number;
	return endpoint_parse(target, &port->target) && endpoint_port(&port->target);
}

bool service_from_json(json_t *root, void *object)
{
	json_t *ports = json_object_get(root, "ports"), *clients = json_object_get(root, "clients");
	struct service_settings *service = object;

	memset(service, 0, sizeof(*service));
	/* A list of clients that cannot be read must not open the service to everyone. */
	if (!signing_key_from_json(root, &service->identity) || !json_is_array(ports) ||
	    !(json_is_array(clients) || json_is_null(clients)) ||
	    json_array_size(ports) > SERVICE_PORTS_MAX ||
	    json_array_size(clients) > SERVICE_CLIENTS_MAX)
		return false;
	service->port_count = json_array_size(ports);
	service->clients.private = json_is_array(clients);
	service->clients.count = json_array_size(clients);
	for (unsigned int i = 0; i < service->port_count; i++)
		if (!port_from_json(json_array_get(ports, i), &service->ports[i]))
			return false;
	for (unsigned int i = 0; i < service->clients.count; i++)
		if (!store_get_hex(json_array_get(clients, i), "key", service->clients.keys[i],
				   KEY_LEN))
			return false;
	return true;
}

int service_load(struct service_settings *service, const struct folder *folder, const char *file,
		 struct error *err)
{
	int len = (int)(strlen(file) - strlen(SERVICE_SUFFIX)), ret;

	if (!descriptor_name_valid(file, len))
		return error_set(err, -EINVAL, "%s/%s: that is no label for a service",
				 folder->path, file);
	ret = store_load(folder, file, service_from_json, service, err);
	snprintf(service->label, sizeof(service->label), "%.*s", len, file);
	return ret;
}

/* For json_pack(), which then fails. */
static json_t *append(json_t *list, json_t *entry)
{
	if (!json_array_append_new(list, entry))
		return list;
	json_decref(list);
	return NULL;
}

int service_save(const struct service_settings *service, const struct folder *folder,
		 struct error *err)
{
	json_t *clients = service->clients.private ? json_array() : json_null();
	json_t *ports = json_array(), *root;

	for (unsigned int i = 0; i < service->port_count; i++)
		ports = append(ports, json_pack("{si ss}", "port", service->ports[i].port,
						"to", endpoint_text(&service->ports[i].target).s));
	for (unsigned int i = 0; i < service->clients.count; i++)
		clients = append(clients, json_pack("{so}", "key",
						    store_hex(service->clients.keys[i], KEY_LEN)));
	root = json_pack("{so so so}", "secret",
			 store_hex(service->identity.secret, crypto_sign_SEEDBYTES),
			 "ports", ports, "clients", clients);
	return store_save(folder, service_file_name(service->label).s, root, 0600, err);
}

bool names_from_json(json_t *root, void *object)
{
	json_t *list = json_object_get(root, "names");
	struct names *names = object;

	memset(names, 0, sizeof(*names));
	if (!json_is_array(list) || json_array_size(list) > NAMES_MAX)
		return false;
	for (; names->count < json_array_size(list); names->count++) {
		struct held_name *held = &names->list[names->count];
		const char *name, *service = "";

		if (json_unpack(json_array_get(list, names->count), "{ss s?s}", "name", &name,
				"service", &service) || hornet_name_parse(name, held->name) ||
		    (*service && !descriptor_name_valid(service, strlen(service))))
			return false;
		snprintf(held->service, sizeof(held->service), "%s", service);
	}
	return true;
}

int names_load(struct names *names, const struct folder *folder, struct error *err)
{
	int ret = store_load(folder, NAMES_FILE, names_from_json, names, err);

	if (ret)
		names->count = 0;
	return ret == -ENOENT ? 0 : ret;
}

int names_save(const struct names *names, const struct folder *folder, struct error *err)
{
	json_t *list = json_array();

	for (unsigned int i = 0; i < names->count; i++) {
		const struct held_name *held = &names->list[i];

		list = append(list, json_pack("{ss+ ss*}", "name", held->name, HORNET_NAME_SUFFIX,
					      "service", *held->service ? held->service : NULL));
	}
	return store_save(folder, NAMES_FILE, json_pack("{so}", "names", list), 0600, err);
}

int name_holder_load(struct name_holder *holder, const struct held_name *name,
		     const struct folder *folder, s64 now, struct error *err)
{
	struct service_settings service;
	struct keys keys;
	int ret;

	if (*name->service) {
		ret = service_load(&service, folder, service_file_name(name->service).s, err);
		if (!ret) {
			signer_create(&holder->signer, service.identity.secret, now);
			memcpy(holder->secret, service.identity.secret, sizeof(holder->secret));
		}
	} else {
		ret = store_load(folder, SIGNER_FILE, signer_from_json, &holder->signer, err) ?:
		      store_load(folder, KEYS_FILE, keys_from_json, &keys, err);
		if (!ret)
			memcpy(holder->secret, keys.client_secret, sizeof(holder->secret));
	}
	explicit_bzero(&service, sizeof(service));
	explicit_bzero(&keys, sizeof(keys));
	return ret;
}

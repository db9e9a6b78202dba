// SPDX-License-Identifier: GPL-2.0
/* What an operator would do with "hornet" on an ordinary machine. */
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/keys.h"
#include "common/network.h"
#include "init.h"

#define SERVICE_LABEL	"service"
#define RETRY_MS	10000
#define UPKEEP_MS	(HOUR * 1000)

static struct folder daemon_folder;

static int write_configuration(struct error *err)
{
	const struct image_settings *settings = &image.settings;
	char resolver[sizeof(struct text) + 16] = "";
	struct folder etc;
	int ret;

	if (settings->dns.any.sa_family)
		snprintf(resolver, sizeof(resolver), "nameserver %s\n",
			 endpoint_text(&settings->dns).s);
	ret = folder_open(&etc, image.layout.config_folder, err) ?:
	      file_write(&etc, "resolv.conf", resolver, strlen(resolver), 0644, err) ?:
	      file_write(&etc, LAYOUT_CONFIG_NAME, settings->node_text, strlen(settings->node_text),
			 0644, err);
	folder_close(&etc);
	return ret;
}

/* "network join" would make it, and spend the invitation on it before it could be saved. */
static int make_authority_key(struct error *err)
{
	const struct passwd *user = getpwnam(image.settings.node.authority_user);
	const char *path = image.layout.authority;
	struct signing_key key;
	struct folder folder;
	int ret;

	if (!user || (mkdir(path, 0700) && errno != EEXIST) ||
	    chown(path, user->pw_uid, user->pw_gid))
		return error_errno(err, path);
	ret = folder_open(&folder, path, err);
	if (!ret && !file_exists(&folder, AUTHORITY_KEY_FILE)) {
		signing_key_create(&key);
		ret = signing_key_save(&key, &folder, AUTHORITY_KEY_FILE, err);
		explicit_bzero(&key, sizeof(key));
	}
	folder_close(&folder);
	return ret;
}

/* Only its key lasts. The rest is the configuration's. */
static int make_service(u8 identity[IDENTITY_LEN], struct error *err)
{
	struct text file = service_file_name(SERVICE_LABEL);
	struct service_settings service;
	int ret = service_load(&service, &daemon_folder, file.s, err);
	struct signing_key key;

	if (ret == -ENOENT)
		signing_key_create(&service.identity);
	else if (ret)
		return ret;
	key = service.identity;
	service = image.settings.service;
	snprintf(service.label, sizeof(service.label), SERVICE_LABEL);
	service.identity = key;
	memcpy(identity, key.public, IDENTITY_LEN);
	ret = service_save(&service, &daemon_folder, err);
	explicit_bzero(&service, sizeof(service));
	explicit_bzero(&key, sizeof(key));
	return ret;
}

/* No name is shown, and nothing is sent, before the keys are on the disk. */
static int make_keys(struct error *err)
{
	u8 identity[IDENTITY_LEN], service[IDENTITY_LEN];
	int ret;

	/* It keeps the keys that exist. hornetd adds onion keys and a descriptor for its roles. */
	if (!HORNET("init", "client"))
		return error_set(err, -EIO, "cannot make the node's keys");
	ret = write_configuration(err) ?: identity_load(&image.layout, identity, err) ?:
	      folder_open(&daemon_folder, image.layout.daemon_state, err) ?:
	      (image.role == IMAGE_AUTHORITY ? make_authority_key(err) : 0) ?:
	      (image.role == IMAGE_SERVICE ? make_service(service, err) : 0) ?: state_save(err);
	if (ret)
		return ret;
	say("this node is %s", identity_text(identity).s);
	if (image.role == IMAGE_SERVICE)
		say("its service is %s", identity_text(service).s);
	return 0;
}

/* Early enough that hornetd never has cause to warn. */
static void renew_signing_key(void)
{
	struct signer signer;
	struct error err;
	s64 left;

	if (store_load(&daemon_folder, SIGNER_FILE, signer_from_json, &signer, &err)) {
		say("error: %s", err.text);
		return;
	}
	left = certificate_expires(&signer.certificate) - time(NULL);
	explicit_bzero(&signer, sizeof(signer));
	/* More than a lifetime is left if the clock was wrong at the last renewal. */
	if ((left < 2 * CERTIFICATE_NOTICE || left > CERTIFICATE_LIFETIME + DAY) &&
	    HORNET("key", "renew"))
		say("renewed the signing key");
}

static int enter_network(struct error *err)
{
	if (file_exists(&daemon_folder, CHARTER_FILE))
		return 0;
	if (!*image.settings.token)
		return error_set(err, -EINVAL, "this node is in no network, so [network] needs \"token\"");
	while (!HORNET("network", "join", image.settings.token)) {
		say("could not join the network; trying again in %d s", RETRY_MS / 1000);
		await(RETRY_MS);
	}
	say("joined the network");
	return state_save(err);
}

int node_start(struct error *err)
{
	int ret = make_keys(err) ?: interfaces_raise(err);

	if (ret)
		return ret;
	renew_signing_key();
	return enter_network(err);
}

static void start_daemon(const char *path)
{
	if (!run((const char *const[]) { path, "--daemon", "--log", LOG_PIPE, NULL }))
		restart("a daemon did not start");
}

void node_serve(void)
{
	const char *name = image.settings.name;

	start_daemon("/usr/bin/hornetd");
	if (image.role == IMAGE_AUTHORITY)
		start_daemon("/usr/bin/hornet-dir");
	say("ready");
	for (s64 pause = RETRY_MS;; pause = MIN(2 * pause, UPKEEP_MS)) {
		await(pause);
		renew_signing_key();
		if (*name && HORNET("name", "register", name, "service", SERVICE_LABEL)) {
			say("its service is also %s" HORNET_NAME_SUFFIX, name);
			name = "";
		}
	}
}

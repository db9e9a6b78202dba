// SPDX-License-Identifier: MIT
/* Registered names, which hornetd looks up. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <jansson.h>

#include "hornet.h"
#include "internal.h"

#define PATIENCE_SECONDS	60

int hornet_name_parse(const char *text, char name[HORNET_NAME_MAX + 1])
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyz0123456789-";
	char lower[HORNET_NAME_MAX + sizeof(HORNET_NAME_SUFFIX ".")] = "";
	size_t len = strlen(text);

	if (len >= sizeof(lower))
		return -EINVAL;
	/* Not tolower(), which depends on the locale. */
	for (size_t i = 0; i < len; i++)
		lower[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
	len = strspn(lower, allowed);
	if (!len || len > HORNET_NAME_MAX || lower[0] == '-' || lower[len - 1] == '-' ||
	    (strcmp(lower + len, HORNET_NAME_SUFFIX) != 0 &&
	     strcmp(lower + len, HORNET_NAME_SUFFIX ".") != 0))
		return -EINVAL;
	memcpy(name, lower, len);
	name[len] = '\0';
	return 0;
}

void hornet_netns_name(char name[NAME_MAX + 1])
{
	DIR *dir = opendir("/run/netns");
	int fd = dir ? dirfd(dir) : -1;
	struct stat own, other;
	struct dirent *entry;

	*name = '\0';
	if (fd >= 0 && !stat("/proc/thread-self/ns/net", &own))
		while (!*name && (entry = readdir(dir)))
			if (!fstatat(fd, entry->d_name, &other, 0) && other.st_dev == own.st_dev &&
			    other.st_ino == own.st_ino)
				snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
	if (dir)
		closedir(dir);
}

static int read_reply(const char *text, size_t len, unsigned char identity[HORNET_ADDR_LEN])
{
	json_t *reply = json_loadb(text, len, 0, NULL);
	json_t *found = json_object_get(json_object_get(reply, "result"), "identity");
	int ret = json_is_null(found) ? -ENOENT : -EAGAIN;

	if (json_is_string(found) && !hornet_identity_parse(json_string_value(found), identity))
		ret = 0;
	json_decref(reply);
	return ret;
}

static int ask(int fd, const char *name, unsigned char identity[HORNET_ADDR_LEN])
{
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char netns[NAME_MAX + 1], text[1024];
	ssize_t len;

	hornet_netns_name(netns);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (snprintf(address.sun_path, sizeof(address.sun_path), "/run/hornet%s%s/control",
		     *netns ? "/netns/" : "", netns) >= (int)sizeof(address.sun_path) ||
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))))
		return -ENETDOWN;

	len = snprintf(text, sizeof(text),
		       "{\"version\": 1, \"command\": \"resolve\", \"argument\": \"%s%s\"}", name,
		       HORNET_NAME_SUFFIX);
	if (send(fd, text, len, MSG_NOSIGNAL) != len)
		return -EAGAIN;
	len = TEMP_FAILURE_RETRY(recv(fd, text, sizeof(text), 0));
	return len > 0 ? read_reply(text, len, identity) : -EAGAIN;
}

int hornet_resolve(const char *text, unsigned char identity[HORNET_ADDR_LEN])
{
	char name[HORNET_NAME_MAX + 1];
	int fd, ret;

	if (hornet_name_parse(text, name))
		return hornet_identity_parse(text, identity);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	ret = ask(fd, name, identity);
	close(fd);
	return ret;
}

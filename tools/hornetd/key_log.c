// SPDX-License-Identifier: GPL-2.0
/* The opt-in log of link keys, with which Wireshark opens a capture. See docs/wireshark.md. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon.h"

/* Any stranger's handshake adds to it. */
#define KEY_LOG_MAX	(16 << 20)

static int check_private(int fd, const char *path, struct error *err)
{
	struct stat info;

	if (fstat(fd, &info))
		return error_errno(err, path);
	if (!S_ISREG(info.st_mode) || info.st_uid || info.st_mode & 0077 || info.st_nlink != 1)
		return error_set(err, -EPERM, "%s must be a regular file that only root can open",
				 path);
	return 0;
}

int key_log_open(struct daemon *daemon, struct error *err)
{
	const char *path = daemon->config.link_keys;
	int fd, ret;

	daemon->key_log.fd = -1;
	if (!*path)
		return 0;
	/* O_NONBLOCK, or a FIFO would hang the open. */
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	ret = fd < 0 ? error_errno(err, path) : check_private(fd, path, err);
	if (!ret) {
		daemon->key_log.fd = fd;
		return 0;
	}
	if (fd >= 0)
		close(fd);
	error_prefix(err, "link-keys");
	return ret;
}

int key_log_check(const struct daemon *daemon, const struct config *config, struct error *err)
{
	if (*config->link_keys && strcmp(config->link_keys, daemon->config.link_keys) != 0)
		return error_set(err, -EINVAL, "setting \"link-keys\" needs a restart");
	return 0;
}

void key_log_reload(struct daemon *daemon)
{
	if (*daemon->config.link_keys || daemon->key_log.fd < 0)
		return;
	close(daemon->key_log.fd);
	daemon->key_log = (struct key_log) { .fd = -1 };
}

void key_log_add(struct daemon *daemon, __be32 receiver, const u8 key[HORNET_KEY_LEN])
{
	struct key_log *log = &daemon->key_log;
	char digits[2 * HORNET_KEY_LEN + 1], line[64];
	struct stat info;
	int len;

	if (log->fd < 0)
		return;
	len = snprintf(line, sizeof(line), "HORNET_LINK_1 %08x %s\n", be32toh(receiver),
		       sodium_bin2hex(digits, sizeof(digits), key, HORNET_KEY_LEN));
	/* The size is asked for each time, so that emptying the file makes room. */
	log->lossy = fstat(log->fd, &info) || info.st_size + len > KEY_LOG_MAX ||
		     write(log->fd, line, len) != len;
	explicit_bzero(digits, sizeof(digits));
	explicit_bzero(line, sizeof(line));
}

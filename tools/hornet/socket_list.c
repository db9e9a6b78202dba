// SPDX-License-Identifier: GPL-2.0
/* "hornet socket": the kernel's list of sockets, joined with the processes that hold them. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

#define SOCKET_LINK	"socket:["

#define NAME_IN(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : "unknown")

static const char *const protocol_names[] = {
	[HORNET_PROTO_ONION] = "onion",
	[HORNET_PROTO_CORE] = "core",
	[HORNET_PROTO_OTA] = "ota",
};

static const char *const state_names[] = {
	[HORNET_SOCKET_STATE_UNCONNECTED] = "unconnected",
	[HORNET_SOCKET_STATE_LISTENING] = "listening",
	[HORNET_SOCKET_STATE_CONNECTING] = "connecting",
	[HORNET_SOCKET_STATE_CONNECTED] = "connected",
	[HORNET_SOCKET_STATE_CLOSED] = "closed",
	[HORNET_SOCKET_STATE_STOPPED] = "stopped",
};

/* Any process can name itself, so nothing that a terminal would obey gets through. */
static struct text process_name(int process)
{
	int fd = openat(process, "comm", O_RDONLY | O_CLOEXEC);
	struct text name = {};
	ssize_t len;

	if (fd < 0)
		return name;
	len = read(fd, name.s, sizeof(name.s) - 1);
	close(fd);
	if (len <= 0)
		return name;
	name.s[len - 1] = '\0';
	for (char *at = name.s; *at; at++)
		if (!isascii(*at) || !isprint(*at))
			*at = '?';
	return name;
}

static void add_holder(json_t *holders, const char *link, json_t *holder)
{
	if (!json_object_get(holders, link))
		json_object_set_new(holders, link, json_array());
	if (json_array_append_new(json_object_get(holders, link), holder))
		die("out of memory");
}

/* One that has ended, or that this user may not look into, holds nothing. */
static void scan_process(json_t *holders, int process, s64 pid)
{
	int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *files = folder < 0 ? NULL : fdopendir(folder);
	struct text name = process_name(process);
	const struct dirent *entry;

	if (!files) {
		if (folder >= 0)
			close(folder);
		return;
	}
	while ((entry = readdir(files))) {
		struct text link = {};
		s64 fd;

		if (parse_number(entry->d_name, 0, INT_MAX, &fd) &&
		    readlinkat(folder, entry->d_name, link.s, sizeof(link.s) - 1) > 0 &&
		    !strncmp(link.s, SOCKET_LINK, strlen(SOCKET_LINK)))
			add_holder(holders, link.s,
				   json_pack("{ss sI sI}", "name", name.s, "pid", (json_int_t)pid,
					     "fd", (json_int_t)fd));
	}
	closedir(files);
}

/* A list of processes for each socket, by the text of its link in /proc. */
static json_t *find_holders(void)
{
	json_t *holders = json_object();
	DIR *proc = opendir("/proc");
	const struct dirent *entry;

	if (!proc)
		die("cannot read /proc: %s", strerror(errno));
	while ((entry = readdir(proc))) {
		struct text path;
		int process;
		s64 pid;

		if (!parse_number(entry->d_name, 1, INT_MAX, &pid))
			continue;
		snprintf(path.s, sizeof(path.s), "/proc/%lld", (long long)pid);
		process = open(path.s, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (process < 0)
			continue;
		scan_process(holders, process, pid);
		close(process);
	}
	closedir(proc);
	return holders;
}

static void print_address(const struct nl_message *socket, int type, const char *key,
			  const char *format)
{
	struct sockaddr_hornet address;
	char text[HORNET_ADDR_STRLEN];

	if (nl_copy(socket, type, &address, sizeof(address)) &&
	    !hornet_addr_format(&address, text, sizeof(text)))
		out_string(key, format, text);
	else
		out_json(key, json_null());
}

static void print_holders(const json_t *holders, u64 inode)
{
	struct text link;
	json_t *list;

	snprintf(link.s, sizeof(link.s), SOCKET_LINK "%llu]", (unsigned long long)inode);
	list = json_object_get(holders, link.s);
	out_json("processes", list ? json_incref(list) : json_array());
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *holder = json_array_get(list, i);

		out_text("    process %s pid %lld fd %lld\n",
			 json_string_value(json_object_get(holder, "name")),
			 json_integer_value(json_object_get(holder, "pid")),
			 json_integer_value(json_object_get(holder, "fd")));
	}
}

static void print_socket(const struct nl_message *socket, void *holders)
{
	bool stream = nl_number(socket, HORNET_A_SOCKET_TYPE) == SOCK_STREAM;
	u64 protocol = nl_number(socket, HORNET_A_SOCKET_PROTOCOL);
	u64 state = nl_number(socket, HORNET_A_SOCKET_STATE);
	u64 inode = nl_number(socket, HORNET_A_SOCKET_INODE);

	out_object(NULL);
	out_string("type", "%s", stream ? "stream" : "datagram");
	out_string("protocol", " %s", NAME_IN(protocol_names, protocol));
	out_string("state", " %s", NAME_IN(state_names, state));
	out_number("rx_queue", " recv-q %s", (s64)nl_number(socket, HORNET_A_SOCKET_RX_QUEUE));
	out_number("tx_queue", " send-q %s", (s64)nl_number(socket, HORNET_A_SOCKET_TX_QUEUE));
	out_number("uid", " uid %s", (s64)nl_number(socket, HORNET_A_SOCKET_UID));
	out_number("inode", cli.stats ? " inode %s" : NULL, (s64)inode);
	out_text("\n");
	print_address(socket, HORNET_A_SOCKET_LOCAL, "local", "    local   %s\n");
	print_address(socket, HORNET_A_SOCKET_PEER, "peer", "    peer    %s\n");
	print_holders(holders, inode);
	out_end();
}

static void list(char **args)
{
	json_t *holders;
	int ret;

	no_more(args);
	need_module();
	holders = find_holders();
	out_array(NULL);
	ret = nl_dump(&cli.nl, HORNET_CMD_SOCKET_GET, print_socket, holders);
	if (ret == -EOPNOTSUPP)
		die("the module that is loaded is too old to show its sockets; load a newer one");
	check_netlink(ret);
	out_end();
	json_decref(holders);
}

const struct object socket_object = {
	.name = "socket",
	.summary = "list the sockets, and the processes that hold them",
	.usage = "Usage: hornet [-s] socket [list]\n"
		 "\n"
		 "Root sees all sockets of the network namespace, and other users their own.\n"
		 "The queues are in bytes. For a stream socket that listens, they are the streams\n"
		 "that wait to be accepted, and the backlog.\n",
	.commands = { { "list", list } },
};

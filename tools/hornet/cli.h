/* SPDX-License-Identifier: GPL-2.0 */
/* What the commands of the hornet tool share. */
#ifndef HORNET_CLI_H
#define HORNET_CLI_H

#include <stdio.h>

#include "common/control.h"
#include "common/directory.h"
#include "common/keys.h"
#include "common/netlink.h"

#define EXIT_USAGE	2

struct cli {
	bool json, stats;
	mode_t umask;		/* the caller's */
	struct layout layout;
	struct nl nl;
	struct error err;
	const struct object *object;
};

extern struct cli cli;

/* A command gets the words after its name, ended by NULL. It exits if it fails. */
struct command {
	const char *name;	/* NULL for an object that takes only arguments */
	void (*run)(char **args);
};

struct object {
	const char *name, *summary, *usage;
	struct command commands[10];	/* the first is the default */
};

extern const struct object cat_object, clock_object, descriptor_object, guard_object,
	identity_object, init_object, key_object, link_object, monitor_object, ping_object,
	reload_object, session_object, stats_object, status_object, stop_object;
extern const struct object down_object, up_object;
extern const struct object attest_object, device_object, exec_object, exit_object, release_object;
extern const struct object backup_object, restore_object;
extern const struct object circuit_object, forward_object, ipsec_object, ota_object, perf_object;
extern const struct object doctor_object, socket_object, top_object;
extern const struct object directory_object, name_object, network_object, revoke_object,
	service_object;

/* cli.c */
__printf(1, 2) _Noreturn void die(const char *format, ...);
__printf(1, 2) _Noreturn void die_usage(const char *format, ...);
/* For a server, whose callers can cause messages: past 20 in 10 s, they are only counted. */
__printf(1, 2) void warn_limited(const char *format, ...);
/* Exit with cli.err if @ret is negative. */
void check(int ret);
/* Likewise for a netlink call, with advice where there is any. */
void check_netlink(int ret);
void need_root(void);
/* These leave the node's attributes in cli.nl.reply. */
void need_module(void);
void need_node(void);
/* The node's time if there is one, else the system's. */
s64 cli_time(void);
s64 monotonic_us(void);
/* What this node has stored of its network. The second exits if it is in none. */
const struct network *cli_network(void);
const struct network *need_network(void);
/* The descriptors, or none if they cannot be read. For putting names to nodes. */
const struct directory *cli_directory(void);
/* A nickname, or else the identity. */
struct text node_name(const u8 *identity);

void no_more(char **args);
/* If the next word is @keyword, step over it and its value, and return the value. */
const char *take(char ***args, const char *keyword);
/* If the next word is @word, step over it. */
bool take_flag(char ***args, const char *word);
s64 number_arg(const char *name, const char *text, s64 min, s64 max);

/*
 * output.c. As in iproute2, each value is given once, with its key for JSON and
 * its format for text. With NULL for either, it is left out of that form.
 */
void out_object(const char *key);
void out_array(const char *key);
void out_end(void);
__printf(1, 2) void out_text(const char *format, ...);
void out_json(const char *key, json_t *value);
void out_string(const char *key, const char *format, const char *value);
/* For all of these, @format takes a string. */
void out_number(const char *key, const char *format, s64 value);
void out_date(const char *key, const char *format, s64 time);
void out_flag(const char *key, const char *text, bool value);
void out_roles(const char *format, u32 roles);

/* init.c */
struct passwd;

bool init_take_setting(char ***args, struct config *config);
/* Make the keys, the descriptor and the file for these roles and settings. */
void init_node(struct config *config);
/* The same for a file's @text, of which @config is the meaning. Keys that exist are kept. */
void init_complete(const struct config *config, const char *text, s64 now);
/* It is created if there is none. */
const struct passwd *find_user(const char *name);
void make_folder(struct folder *folder, const char *path, const struct passwd *owner);

/* key.c. Without @path it is in the state folder. */
void identity_secret_load(struct signing_key *key, const char *path);

/* key_seal.c */
void key_seal(char **args);
void key_unseal(char **args);

/* reload.c. False if hornetd is not running; it then takes a change up when it starts. */
bool reload_daemon(void);

/* paste.c */
typedef int token_parser(void *token, const char *text, struct error *err);
/* Read lines until they make a token. */
void paste_token(FILE *in, token_parser *parse, void *token);

/* network_join.c */
void network_create(char **args);
void network_join(char **args);
/* The same, without advice. Returns the token's roles. */
u8 network_enter(char **args);
void network_leave(char **args);

/* ipsec.c. What "hornet ipsec" says of each of the kernel's peers, by node id in hexadecimal. */
int ipsec_states(const struct config *config, json_t **states, struct error *err);

/* link.c, circuit.c and session.c, for other commands too */
const char *link_state_name(u64 state);
const char *transport_name(u64 transport);
void print_link(const struct nl_message *link);
void print_neighbour(const u8 node_id[HORNET_NODE_ID_LEN]);
void print_session(const struct nl_message *session);
void print_path(const struct nl_message *message, int type, const char *key, const char *label);

/* socket.c */
struct socket_options {
	bool stream;
	int path_length;
	int paths;		/* HORNET_PATHS_* */
	struct relay_list path;
	bool ota, per_flow, pad, certified;
};

#define OTA_USAGE \
	"  ota, --ota               datagrams with one-time addresses, and no relays\n" \
	"    per-flow               send with lasting addresses, which link the packets\n" \
	"    pad                    give all packets one size\n" \
	"    certified              show a certificate; a server demands one\n"

/* @name is an identity, a registered name or a nickname. */
void node_identity(const char *name, u8 identity[IDENTITY_LEN]);
bool take_path_option(char ***args, struct socket_options *options);
/* Those, and the one that only datagrams have. */
bool take_datagram_option(char ***args, struct socket_options *options);
bool take_ota_option(char ***args, struct socket_options *options);
/* Exit unless those go together with the rest. */
void check_ota_options(const struct socket_options *options);
/* Seconds, perhaps with a fraction, as milliseconds. */
s64 seconds_arg(const char *name, const char *text);
/* Cut "NODE:PORT" in two, and return the port's text, or NULL if there is none. */
char *split_port(char *word);
/* "[ADDRESS:]PORT", where the address is by default 127.0.0.1. */
void parse_tcp_address(char *word, u16 lowest_port, union endpoint *endpoint);
struct sockaddr_hornet socket_address(const char *name, u16 port);
/* For a caller that must outlive a failure: it gives a negative errno, and sets cli.err. */
int socket_try_open(const struct socket_options *options, int family, int flags);
int socket_open(const struct socket_options *options);
void socket_bind(int fd, u16 port);
/* A non-blocking stream socket that serves @port. */
int socket_listen(u16 port);
void socket_connect(int fd, const char *name, u16 port);
/* Whether messages still wait for a session. They end up sent, or as an error. */
bool socket_has_unsent(int fd);
/* Exit with the reason for the failure that set errno. */
_Noreturn void socket_die(int fd);
/* An errno and a HORNET_REASON in words, with advice where there is any. */
struct error failure_text(int code, int reason);

/* cat_stream.c. A negative @timeout_ms is none. */
void cat_stream(int fd, bool listening, s64 timeout_ms);

/* loop.c */
struct event_base;
struct acceptor;

struct event_base *loop_new(void);
void loop_run(struct event_base *base);
/* Start @acceptor, with its troubles reported as this tool's. */
void loop_accept(struct event_base *base, struct acceptor *acceptor);

#endif

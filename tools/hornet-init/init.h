/* SPDX-License-Identifier: GPL-2.0 */
/* The first process of an image. It has one thread, and every wait goes through await(). */
#ifndef HORNET_INIT_H
#define HORNET_INIT_H

#include "image/provision.h"

#define CONFIG_PARTITION	"hornet-config"
#define STATE_PARTITION		"hornet-state"
/* What is written here reaches the console. */
#define LOG_PIPE		"/run/console"

struct image {
	/* Inside the measurement */
	char name[sizeof(struct text)], role_name[16], release_key[1024];
	enum image_role role;
	u32 generation;

	struct text measurement;
	struct layout layout;
	struct provision provision;
	struct image_settings settings;
};

extern struct image image;

/* console.c. It is the operator's: no secret, peer or relay may be shown there. */
void console_open(void);
void console_write(const char *text, size_t len);
__printf(1, 2) void say(const char *format, ...);
void console_drain(void);

/* machine.c */
int machine_mount(struct error *err);
int machine_load_modules(struct error *err);
int machine_lock(struct error *err);
int machine_open_partition(const char *name, int flags, struct slots *slots, struct error *err);
/* For the files of /proc and /sys. The second takes off the final line break. */
int kernel_write(const char *path, const char *value, struct error *err);
int kernel_read(const char *path, char *value, size_t size, struct error *err);

/* interfaces.c */
bool interfaces_present(void);
int interfaces_raise(struct error *err);

/* process.c */
int process_prepare(struct error *err);
void process_watch_buttons(void);
/* These do not return if the power button is pressed, or a daemon dies. */
void await(s64 ms);
bool run(const char *const *argv);
#define HORNET(...)	run((const char *const[]) { "/usr/bin/hornet", __VA_ARGS__, NULL })
/* Every process but this one. */
int process_freeze(struct error *err);
void process_thaw(void);
_Noreturn void restart(const char *why);
/* Stay, with the cause on the console, until the power button is pressed. */
_Noreturn void halt(const char *why);

/* state.c */
int state_open(struct tpm *tpm, struct error *err);
/* If it is open, and has changed. */
int state_save(struct error *err);
/* Likewise, at a bounded rate. */
void state_tick(void);
void state_close(void);

/* node.c */
int node_start(struct error *err);
_Noreturn void node_serve(void);

#endif

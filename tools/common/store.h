/* SPDX-License-Identifier: GPL-2.0 */
/* Files that are replaced atomically, and the versioned JSON that state is kept in. */
#ifndef HORNET_COMMON_STORE_H
#define HORNET_COMMON_STORE_H

#include <jansson.h>
#include <limits.h>
#include <sys/types.h>

#include "bytes.h"

/* 2 is taken by envelopes. */
#define STORE_VERSION	1
#define STORE_FILE_MAX	65536
#define STORE_HEX_MAX	2048
#define SECRET_MODE	0600

/* An open folder. It stays usable after the privilege to reach it is gone. */
struct folder {
	int fd;
	char path[PATH_MAX];
};

int folder_open(struct folder *folder, const char *path, struct error *err);
void folder_close(struct folder *folder);
bool folder_is_empty(const struct folder *folder);
/* Call @visit with the name of each file that has this ending, from its last dot. */
int folder_walk(const struct folder *folder, const char *ending,
		void (*visit)(const char *name, void *data), void *data, struct error *err);
/* Make a folder and its parents, readable by all. */
int folder_make(const char *path, struct error *err);

/*
 * Read a regular file of less than @size bytes, end it with a NUL and return its
 * length. Without @folder, @name is a path.
 */
ssize_t file_read(const struct folder *folder, const char *name, char *buf, size_t size,
		  struct error *err);
/* Likewise for a file that may be large, and holds no secret. The caller frees @out. */
int file_load(const struct folder *folder, const char *name, size_t limit, struct bytes *out,
	      struct error *err);
/* Add to @out until the end of a file or a pipe, or until it has @limit bytes. Sets errno. */
int read_all(int fd, size_t limit, struct bytes *out);
/* After a crash the file is either old or new. Root gives it to the folder's owner. */
int file_write(const struct folder *folder, const char *name, const void *data, size_t len,
	       mode_t mode, struct error *err);
bool file_exists(const struct folder *folder, const char *name);

/* As file_load() and file_write(), for a file that is in an envelope if the node is sealed. */
int secret_load(const struct folder *folder, const char *name, size_t limit, struct bytes *out,
		struct error *err);
int secret_write(const struct folder *folder, const char *name, const void *data, size_t len,
		 struct error *err);
/* Turn an envelope into its contents. */
int secret_open(struct bytes *file, struct error *err);
void secret_free(struct bytes *secret);

/* Fills @object from a file's JSON, or returns false. */
typedef bool store_parser(json_t *root, void *object);

int store_parse(const char *text, size_t len, store_parser *parse, void *object,
		struct error *err);
int store_load(const struct folder *folder, const char *name, store_parser *parse, void *object,
	       struct error *err);
/*
 * Adds the version, and takes the reference to @root, which may be NULL for lack of memory.
 * With SECRET_MODE, it is written as a secret.
 */
int store_save(const struct folder *folder, const char *name, json_t *root, mode_t mode,
	       struct error *err);

json_t *store_hex(const void *bytes, size_t len);
bool store_get_hex(json_t *object, const char *key, void *bytes, size_t len);
bool store_get_number(json_t *object, const char *key, s64 max, s64 *value);

#endif

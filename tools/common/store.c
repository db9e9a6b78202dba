// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "seal.h"
#include "store.h"

int folder_open(struct folder *folder, const char *path, struct error *err)
{
	snprintf(folder->path, sizeof(folder->path), "%s", path);
	folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return folder->fd < 0 ? error_errno(err, path) : 0;
}

void folder_close(struct folder *folder)
{
	if (folder->fd >= 0)
		close(folder->fd);
	folder->fd = -1;
}

bool folder_is_empty(const struct folder *folder)
{
	DIR *dir = opendir(folder->path);
	int entries = 0;

	if (!dir)
		return false;
	/* Every folder lists itself and its parent. */
	while (entries <= 2 && readdir(dir))
		entries++;
	closedir(dir);
	return entries <= 2;
}

int folder_walk(const struct folder *folder, const char *ending,
		void (*visit)(const char *name, void *data), void *data, struct error *err)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!dir) {
		int ret = error_errno(err, folder->path);

		if (fd >= 0)
			close(fd);
		return ret;
	}
	while ((entry = readdir(dir))) {
		const char *suffix = strrchr(entry->d_name, '.');

		if (entry->d_name[0] != '.' && suffix && !strcasecmp(suffix, ending))
			visit(entry->d_name, data);
	}
	closedir(dir);
	return 0;
}

int folder_make(const char *path, struct error *err)
{
	char part[PATH_MAX];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		if (mkdir(part, 0755) && errno != EEXIST)
			return error_errno(err, part);
	}
	return 0;
}

static int file_error(const struct folder *folder, const char *name, int code, const char *cause,
		      struct error *err)
{
	return error_set(err, -code, "%s%s%s: %s", folder ? folder->path : "", folder ? "/" : "",
			 name, cause ?: strerror(code));
}

ssize_t file_read(const struct folder *folder, const char *name, char *buf, size_t size,
		  struct error *err)
{
	/* O_NONBLOCK, or a FIFO would hang the open. */
	int fd = openat(folder ? folder->fd : AT_FDCWD, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t got = 1, ret;
	struct stat info;
	size_t len = 0;

	if (fd < 0)
		return file_error(folder, name, errno, NULL, err);
	if (fstat(fd, &info) || !S_ISREG(info.st_mode)) {
		close(fd);
		return file_error(folder, name, EINVAL, "not a regular file", err);
	}
	while (len < size && (got = read(fd, buf + len, size - len)) > 0)
		len += got;

	if (got < 0) {
		ret = file_error(folder, name, errno, NULL, err);
	} else if (len == size) {
		ret = file_error(folder, name, EFBIG, NULL, err);
	} else {
		buf[len] = '\0';
		ret = (ssize_t)len;
	}
	close(fd);
	return ret;
}

int file_load(const struct folder *folder, const char *name, size_t limit, struct bytes *out,
	      struct error *err)
{
	/* Pages that the file does not fill are never touched. */
	char *room = bytes_grow(out, limit + 1);
	ssize_t len = room ? file_read(folder, name, room, limit + 1, err) : bytes_check(out, err);

	out->len = MAX(len, 0);
	return (int)MIN(len, 0);
}

int read_all(int fd, size_t limit, struct bytes *out)
{
	ssize_t got = 1;

	while (got > 0 && out->len < limit) {
		size_t step = MIN(limit - out->len, STORE_FILE_MAX);
		void *room = bytes_grow(out, step);

		if (!room)
			return -1;
		got = read(fd, room, step);
		out->len -= step - MAX(got, 0);
	}
	return got < 0 ? -1 : 0;
}

static bool fill(int fd, const struct folder *folder, const char *data, size_t len, mode_t mode)
{
	struct stat info;

	while (len) {
		ssize_t done = write(fd, data, len);

		if (done < 0)
			return false;
		data += done;
		len -= done;
	}
	if (fstat(folder->fd, &info))
		return false;
	if (!geteuid() && (info.st_uid || info.st_gid) && fchown(fd, info.st_uid, info.st_gid))
		return false;
	return !fchmod(fd, mode) && !fsync(fd);
}

int file_write(const struct folder *folder, const char *name, const void *data, size_t len,
	       mode_t mode, struct error *err)
{
	char draft[NAME_MAX + 1];
	int fd, ret = 0;

	/* The draft's name is fixed, so that a crash leaves no secret behind for long. */
	snprintf(draft, sizeof(draft), ".%s.new", name);
	unlinkat(folder->fd, draft, 0);
	fd = openat(folder->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return file_error(folder, name, errno, NULL, err);

	if (!fill(fd, folder, data, len, mode) || renameat(folder->fd, draft, folder->fd, name) ||
	    fsync(folder->fd)) {
		ret = file_error(folder, name, errno, NULL, err);
		unlinkat(folder->fd, draft, 0);
	}
	close(fd);
	return ret;
}

bool file_exists(const struct folder *folder, const char *name)
{
	struct stat info;

	return !fstatat(folder->fd, name, &info, AT_SYMLINK_NOFOLLOW);
}

static void name_file(const struct folder *folder, const char *name, struct error *err)
{
	error_prefix(err, "%s%s%s", folder ? folder->path : "", folder ? "/" : "", name);
}

int secret_open(struct bytes *file, struct error *err)
{
	const struct sealed_key *key;
	struct key_blob blob;
	int ret;

	if (envelope_parse(file, &blob)) {
		ret = seal_key_for_reading(&blob, &key, err);
		if (ret || envelope_open(file, key))
			return ret;
	}
	return error_set(err, -EINVAL, "damaged; restore it from a backup");
}

int secret_load(const struct folder *folder, const char *name, size_t limit, struct bytes *out,
		struct error *err)
{
	int ret = file_load(folder, name, ENVELOPE_MAX(limit), out, err);

	if (!ret && is_envelope(out)) {
		ret = secret_open(out, err);
		if (ret)
			name_file(folder, name, err);
	}
	return !ret && out->len > limit ? file_error(folder, name, EFBIG, NULL, err) : ret;
}

int secret_write(const struct folder *folder, const char *name, const void *data, size_t len,
		 struct error *err)
{
	const struct sealed_key *key;
	struct bytes file = {};
	int ret = seal_key_for_writing(folder, &key, err);

	if (ret || !key)
		return ret ?: file_write(folder, name, data, len, SECRET_MODE, err);
	envelope_make(&file, key, data, len);
	ret = bytes_check(&file, err) ?: file_write(folder, name, file.data, file.len, SECRET_MODE, err);
	bytes_free(&file);
	return ret;
}

void secret_free(struct bytes *secret)
{
	if (secret->len)
		explicit_bzero(secret->data, secret->len);
	bytes_free(secret);
}

int store_parse(const char *text, size_t len, store_parser *parse, void *object,
		struct error *err)
{
	json_error_t where;
	json_t *root = json_loadb(text, len, JSON_REJECT_DUPLICATES, &where);
	s64 version = json_integer_value(json_object_get(root, "version"));
	int ret = 0;

	/* jansson's own message would quote the file, which may be a key. */
	if (!root)
		ret = error_set(err, -EINVAL, "damaged at line %d; restore it from a backup",
				where.line);
	else if (version > STORE_VERSION)
		ret = error_set(err, -EPROTO, "format %lld needs a later version of HORNET",
				(long long)version);
	else if (version != STORE_VERSION || !parse(root, object))
		ret = error_set(err, -EINVAL, "damaged; restore it from a backup");
	json_decref(root);
	return ret;
}

int store_load(const struct folder *folder, const char *name, store_parser *parse, void *object,
	       struct error *err)
{
	struct bytes text = {};
	int ret = secret_load(folder, name, STORE_FILE_MAX - 1, &text, err);

	if (!ret) {
		ret = store_parse((const char *)text.data, text.len, parse, object, err);
		if (ret)
			name_file(folder, name, err);
	}
	secret_free(&text);
	return ret;
}

int store_save(const struct folder *folder, const char *name, json_t *root, mode_t mode,
	       struct error *err)
{
	char text[STORE_FILE_MAX];
	size_t len = 0;
	int ret;

	if (!json_object_set_new(root, "version", json_integer(STORE_VERSION)))
		len = json_dumpb(root, text, sizeof(text), JSON_INDENT(2));
	json_decref(root);
	if (len && len < sizeof(text) - 1) {
		text[len++] = '\n';
		ret = mode == SECRET_MODE ? secret_write(folder, name, text, len, err) :
					    file_write(folder, name, text, len, mode, err);
	} else {
		ret = file_error(folder, name, ENOMEM, NULL, err);
	}
	explicit_bzero(text, sizeof(text));
	return ret;
}

json_t *store_hex(const void *bytes, size_t len)
{
	char text[2 * STORE_HEX_MAX + 1];
	json_t *string = json_string(sodium_bin2hex(text, sizeof(text), bytes, len));

	explicit_bzero(text, sizeof(text));
	return string;
}

bool store_get_hex(json_t *object, const char *key, void *bytes, size_t len)
{
	json_t *string = json_object_get(object, key);

	return json_string_length(string) == 2 * len &&
	       !sodium_hex2bin(bytes, len, json_string_value(string), 2 * len, NULL, NULL, NULL);
}

bool store_get_number(json_t *object, const char *key, s64 max, s64 *value)
{
	json_t *number = json_object_get(object, key);

	*value = json_integer_value(number);
	return json_is_integer(number) && *value >= 0 && *value <= max;
}

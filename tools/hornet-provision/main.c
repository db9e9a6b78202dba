// SPDX-License-Identifier: GPL-2.0
/* For image/disk: check a configuration as the image will, and store it with an approval. */
#include <fcntl.h>
#include <stdio.h>

#include "attest/approval.h"
#include "image/provision.h"

static const char usage[] =
	"Usage: hornet-provision ROLE NAME SETTINGS [APPROVAL MEASUREMENTS DISK OFFSET SIZE]\n"
	"\n"
	"Messages call the file SETTINGS by NAME. Without a disk, it prints the hornet.conf that\n"
	"the image would use. With one, an empty SETTINGS or APPROVAL keeps what is there.\n";

enum { ROLE = 1, NAME, SETTINGS, APPROVAL, MEASUREMENTS, DISK, OFFSET, SIZE };

static struct image_settings settings;
static struct provision provision;

static int read_part(const char *path, const char *name, char *text, size_t size, size_t *len,
		     struct error *err)
{
	ssize_t got = *path ? file_read(NULL, path, text, size, err) : (ssize_t)*len;

	if (got == -EFBIG)
		error_format(err, "%s: the limit is %zu bytes", name, size - 1);
	*len = MAX(got, 0);
	return (int)MIN(got, 0);
}

static int check(char **argv, struct error *err)
{
	int role = image_role_parse(argv[ROLE], err);

	return MIN(role, 0) ?:
	       read_part(argv[SETTINGS], argv[NAME], provision.settings, sizeof(provision.settings),
			 &provision.settings_len, err) ?:
	       image_settings_parse(&settings, role, argv[NAME], provision.settings,
				    provision.settings_len, err);
}

/* Its signatures are for the TPM to judge. */
static int check_approval(const char *measurements, struct error *err)
{
	struct approval given, wanted;
	int ret = store_load(NULL, measurements, approval_subject_from_json, &wanted, err);

	if (ret)
		return ret;
	if (store_parse(provision.approval, provision.approval_len, approval_from_json, &given, err))
		return error_set(err, -EINVAL, "the approval is not one from \"hornet release approve\"");
	if (!same_key(given.measurement, wanted.measurement))
		return error_set(err, -EINVAL, "the approval is for the image %s, and this one is %s",
				 hex_text(given.measurement, DIGEST_LEN).s,
				 hex_text(wanted.measurement, DIGEST_LEN).s);
	return 0;
}

static int store(char **argv, struct error *err)
{
	struct slots slots = { .fd = open(argv[DISK], O_RDWR | O_CLOEXEC) };
	s64 start, size;
	int ret;

	if (slots.fd < 0)
		return error_errno(err, argv[DISK]);
	if (!parse_number(argv[OFFSET], 0, INT64_MAX / 2, &start) ||
	    !parse_number(argv[SIZE], 0, INT64_MAX / 2, &size))
		return error_set(err, -EINVAL, "the offset and the size must be numbers");
	slots.start = start;
	slots.size = size;
	ret = provision_read(&provision, &slots, err);
	if (ret && ret != -ENOENT && ret != -EBADMSG)
		return ret;
	if (ret && (!*argv[SETTINGS] || !*argv[APPROVAL]))
		return error_set(err, ret, "the disk has no configuration yet; give both files");
	return check(argv, err) ?:
	       read_part(argv[APPROVAL], "the approval", provision.approval,
			 sizeof(provision.approval), &provision.approval_len, err) ?:
	       check_approval(argv[MEASUREMENTS], err) ?: provision_write(&provision, &slots, err);
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc != APPROVAL && argc != SIZE + 1) {
		fputs(usage, stderr);
		return 2;
	}
	if (libraries_init(&err) || (argc == APPROVAL ? check(argv, &err) : store(argv, &err))) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}
	for (char *rest = settings.node_text, *line; argc == APPROVAL && (line = strsep(&rest, "\n"));)
		if (*line)
			puts(line);
	return 0;
}

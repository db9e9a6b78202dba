// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

struct image image;

static bool description_from_json(json_t *root, void *object __always_unused)
{
	const char *name, *role;
	s64 generation;

	if (json_unpack(root, "{ss ss}", "name", &name, "role", &role) ||
	    !store_get_number(root, "generation", UINT32_MAX, &generation))
		return false;
	snprintf(image.name, sizeof(image.name), "%s", name);
	snprintf(image.role_name, sizeof(image.role_name), "%s", role);
	image.generation = generation;
	return true;
}

static int describe(struct error *err)
{
	int role = store_load(NULL, "/etc/image.json", description_from_json, NULL, err) ?:
		   image_role_parse(image.role_name, err);

	if (role < 0)
		return role;
	image.role = role;
	say("starting %s", image.name);
	return (int)MIN(file_read(NULL, "/etc/release.pub", image.release_key,
				  sizeof(image.release_key), err), 0);
}

static int show_measurement(struct tpm *tpm, struct error *err)
{
	static const int numbers[] = { 4, 11, 12, 13 };
	struct measurement measurement;
	struct registers registers;
	int ret = tpm_read_registers(tpm, &registers, err);

	if (ret)
		return ret;
	measurement = measurement_of(&registers);
	image.measurement = hex_text(measurement.image, DIGEST_LEN);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		say("register %d is %s", numbers[i], hex_text(registers.image[i], DIGEST_LEN).s);
	say("the firmware is %s", hex_text(measurement.firmware, DIGEST_LEN).s);
	say("the measurement is %s", image.measurement.s);
	return 0;
}

static int read_configuration(struct error *err)
{
	struct provision *provision = &image.provision;
	struct slots slots;
	int ret = machine_open_partition(CONFIG_PARTITION, O_RDONLY, &slots, err);

	if (ret)
		return ret;
	ret = provision_read(provision, &slots, err);
	close(slots.fd);
	if (ret) {
		error_prefix(err, "run \"image/disk configure\" on this disk's " CONFIG_PARTITION);
		return ret;
	}
	return image_settings_parse(&image.settings, image.role, "configuration",
				    provision->settings, provision->settings_len, err);
}

/* Nothing of the operator's but the partition table is read before the kernel is locked. */
static int boot(struct error *err)
{
	struct tpm tpm = {};
	int ret = machine_mount(err);

	console_open();
	ret = ret ?: process_prepare(err) ?: libraries_init(err) ?: describe(err) ?:
	      layout_init(&image.layout, NULL, err) ?: machine_load_modules(err) ?:
	      machine_lock(err) ?: tpm_open(&tpm, TPM_DEFAULT, err) ?:
	      show_measurement(&tpm, err) ?: read_configuration(err) ?: state_open(&tpm, err);
	tpm_close(&tpm);
	return ret ?: node_start(err);
}

int main(void)
{
	struct error err;

	if (getpid() != 1) {
		fputs("hornet-init: this is the first process of an image; see docs/image.md\n", stderr);
		return 1;
	}
	umask(022);
	/* Snapshots pass through the heap. This overwrites whatever is freed. */
	mallopt(M_PERTURB, 0xff);
	if (boot(&err))
		halt(err.text);
	node_serve();
}

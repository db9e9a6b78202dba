// SPDX-License-Identifier: GPL-2.0
/* The kernel's side: file systems, modules, the switches that lock it, and partitions. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "init.h"

#define MODPROBE	"/usr/sbin/modprobe"
#define LOCKDOWN	"/sys/kernel/security/lockdown"
#define DEVICES_MS	30000
#define ALIASES_MAX	1024
#define ALIAS_LEN	128
#define INERT		(MS_NOSUID | MS_NOEXEC | MS_NODEV)

int kernel_write(const char *path, const char *value, struct error *err)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	int ret = fd < 0 || dprintf(fd, "%s\n", value) < 0 ? error_errno(err, path) : 0;

	if (fd >= 0)
		close(fd);
	return ret;
}

int kernel_read(const char *path, char *value, size_t size, struct error *err)
{
	ssize_t len = file_read(NULL, path, value, size, err);

	if (len > 0 && value[len - 1] == '\n')
		value[len - 1] = '\0';
	return (int)MIN(len, 0);
}

/* None of them is on a disk, and only the measured one can hold a program. */
int machine_mount(struct error *err)
{
	static const struct {
		const char *type, *path;
		unsigned long flags;
		const char *options;
	} mounts[] = {
		{ "devtmpfs", "/dev", MS_NOSUID | MS_NOEXEC, NULL },
		{ "proc", "/proc", INERT, NULL },
		{ "sysfs", "/sys", INERT, NULL },
		{ "securityfs", "/sys/kernel/security", INERT, NULL },
		{ "cgroup2", "/sys/fs/cgroup", INERT, NULL },
		{ "tmpfs", "/run", INERT, "mode=755,size=4m" },
		{ "tmpfs", LAYOUT_CONFIG_ROOT, INERT, "mode=755,size=1m" },
		{ "tmpfs", "/var/lib/hornet", INERT, "mode=755" },
		{ "rootfs", "/", MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID, NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
		if (mount(mounts[i].type, mounts[i].path, mounts[i].type, mounts[i].flags,
			  mounts[i].options))
			return error_errno(err, mounts[i].path);
	return 0;
}

/* Returns how many partitions have this name, and the device of the last. */
static int find_partition(const char *name, struct text *device)
{
	struct text wanted;
	struct error ignored;
	char text[1024];
	int count = 0;
	glob_t found;

	snprintf(wanted.s, sizeof(wanted.s), "\nPARTNAME=%s\n", name);
	glob("/sys/class/block/*/uevent", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *folder = found.gl_pathv[i] + strlen("/sys/class/block/");

		if (file_read(NULL, found.gl_pathv[i], text, sizeof(text), &ignored) < 0 ||
		    !strstr(text, wanted.s))
			continue;
		snprintf(device->s, sizeof(device->s), "/dev/%.*s", (int)strcspn(folder, "/"),
			 folder);
		count++;
	}
	globfree(&found);
	return count;
}

int machine_open_partition(const char *name, int flags, struct slots *slots, struct error *err)
{
	struct text device;
	int count = find_partition(name, &device);

	if (count != 1)
		return error_set(err, -ENODEV, "%d partitions are called %s, and one must be", count,
				 name);
	*slots = (struct slots) { .fd = open(device.s, flags | O_CLOEXEC) };
	slots->size = slots->fd < 0 ? -1 : lseek(slots->fd, 0, SEEK_END);
	return slots->size < 0 ? error_errno(err, device.s) : 0;
}

/* Most devices have no driver here, so modprobe's status says nothing. */
static void load_drivers(void)
{
	static char aliases[ALIASES_MAX][ALIAS_LEN];
	const char *argv[ALIASES_MAX + 4] = { MODPROBE, "-qa", "--" };
	struct error ignored;
	size_t count = 0;
	glob_t found;

	glob("/sys/bus/{pci,scsi,virtio,vmbus}/devices/*/modalias", GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && count < ALIASES_MAX; i++) {
		if (kernel_read(found.gl_pathv[i], aliases[count], ALIAS_LEN, &ignored))
			continue;
		argv[3 + count] = aliases[count];
		count++;
	}
	globfree(&found);
	run(argv);
}

int machine_load_modules(struct error *err)
{
	char names[1024], *rest = names;
	struct text device;
	s64 deadline;
	int ret = kernel_read("/etc/modules", names, sizeof(names), err);

	while (!ret && rest) {
		const char *name = strsep(&rest, "\n");

		if (!run((const char *const[]) { MODPROBE, name, NULL }))
			ret = error_set(err, -ENOEXEC, "cannot load the module %s%s", name,
					strcmp(name, "hornet") ? "" : "; is Secure Boot on?");
		/* Its modules come first, so that it works even if a later one fails. */
		process_watch_buttons();
	}
	/* A driver can bring more devices to light. What stays missing is named by its user. */
	for (deadline = monotonic_ms() + DEVICES_MS; !ret && monotonic_ms() < deadline; await(250)) {
		load_drivers();
		if (find_partition(STATE_PARTITION, &device) && interfaces_present())
			break;
	}
	return ret;
}

/* Each is read back, so a kernel that lacks one or ignores it does not get the keys. */
int machine_lock(struct error *err)
{
	static const char *const switches[][3] = {
		{ "/proc/sys/kernel/modules_disabled", "1" },
		{ LOCKDOWN, "confidentiality", "none integrity [confidentiality]" },
		{ "/proc/sys/kernel/kexec_load_disabled", "1" },
		{ "/proc/sys/kernel/sysrq", "0" },
		{ "/proc/sys/kernel/core_uses_pid", "0" },
		{ "/proc/sys/kernel/core_pattern", "" },
		{ "/proc/sys/kernel/yama/ptrace_scope", "3" },
		{ "/proc/sys/kernel/kptr_restrict", "2" },
		{ "/proc/sys/kernel/dmesg_restrict", "1" },
		{ "/proc/sys/kernel/io_uring_disabled", "2" },
		{ "/proc/sys/kernel/unprivileged_bpf_disabled", "1" },
		{ "/proc/sys/user/max_user_namespaces", "0" },
	};
	char value[256];

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		int ret = kernel_write(switches[i][0], switches[i][1], err) ?:
			  kernel_read(switches[i][0], value, sizeof(value), err);

		if (ret)
			return ret;
		if (strcmp(value, switches[i][2] ?: switches[i][1]) != 0)
			return error_set(err, -EPERM, "%s stays \"%s\"", switches[i][0], value);
	}
	if (setrlimit(RLIMIT_CORE, &(struct rlimit) {}))
		return error_errno(err, "cannot forbid core dumps");
	if (open("/dev/mem", O_RDONLY | O_CLOEXEC) >= 0)
		return error_set(err, -EPERM, "/dev/mem can still be read");
	say("module loading is off, and the kernel is locked down");
	return 0;
}

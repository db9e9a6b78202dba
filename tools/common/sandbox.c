// SPDX-License-Identifier: GPL-2.0
#include <grp.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <pwd.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sandbox.h"

/* Names that an architecture lacks are skipped. Nothing here makes a socket or a process. */
static const char *const allowed[] = {
	"close", "recv", "recvfrom", "recvmsg", "send", "sendmsg", "sendto",
	"brk", "madvise", "mremap", "munmap", "futex", "futex_time64",
	"clock_gettime", "clock_gettime64", "clock_nanosleep", "clock_nanosleep_time64",
	"gettimeofday", "time", "geteuid", "geteuid32", "getpid", "gettid", "getrandom",
	"sysinfo",
	"restart_syscall", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigreturn",
	"exit", "exit_group", NULL
};

static const char *const for_loops[] = {
	"accept4", "getsockopt", "fcntl", "fcntl64", "read", "write", "writev",
	"epoll_ctl", "epoll_pwait", "epoll_pwait2", "epoll_wait", NULL
};

static const char *const for_files[] = {
	"dup2", "dup3", "lseek", "_llseek",
	"fchmod", "fchown", "fchown32", "fsync", "getdents64", "openat", "renameat", "renameat2",
	"unlinkat", "fstat", "fstat64", "fstatat64", "newfstatat", "statx", NULL
};

static const char *const for_clients[] = { "connect", "setsockopt", NULL };

static const char *const for_servers[] = {
	"bind", "getpeername", "getsockname", "ioctl", "listen", "readv", "shutdown", NULL
};

static const char *const for_answers[] = { "readv", "shutdown", NULL };

static const char *const for_databases[] = {
	"access", "faccessat", "faccessat2", "fdatasync", "ftruncate", "ftruncate64", "getcwd",
	"lstat", "lstat64", "open", "pread64", "pwrite64", "readlink", "stat", "stat64", "unlink",
	NULL
};

static const char *const for_parents[] = {
	"poll", "ppoll", "ppoll_time64", "kill", "wait4", "waitpid", NULL
};

static const char *const for_devices[] = {
	"bind", "fcntl", "fcntl64", "getsockname", "getsockopt", "getuid", "getuid32",
	"pselect6", "pselect6_time64", "select", "_newselect", NULL
};

static const char *const for_tpms[] = { "poll", "ppoll", "ppoll_time64", NULL };

static const char *const allowed_without_exec[] = { "mmap", "mmap2", "mprotect" };

static int keep_capabilities(u32 kept, struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	if (syscall(SYS_capget, &header, held))
		return error_errno(err, "cannot drop privilege");
	sets[0].permitted = held[0].permitted & kept;
	sets[0].effective = sets[0].permitted;
	if (syscall(SYS_capset, &header, sets) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0) || setrlimit(RLIMIT_CORE, &(struct rlimit) {}))
		return error_errno(err, "cannot drop privilege");
	return 0;
}

static int drop_privilege(const char *name, struct error *err)
{
	const struct passwd *user = getpwnam(name);

	if (!user)
		return error_set(err, -ENOENT,
				 "there is no user \"%s\"; add it with \"useradd --system %s\"",
				 name, name);
	for (int cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
		if (prctl(PR_CAPBSET_READ, cap) && prctl(PR_CAPBSET_DROP, cap))
			return error_errno(err, "cannot empty the capability bounding set");
	if (setgroups(0, NULL) || setresgid(user->pw_gid, user->pw_gid, user->pw_gid) ||
	    setresuid(user->pw_uid, user->pw_uid, user->pw_uid))
		return error_errno(err, "cannot change user");
	return keep_capabilities(0, err);
}

static int allow(scmp_filter_ctx filter, const char *name, const struct scmp_arg_cmp *condition)
{
	int call = seccomp_syscall_resolve_name(name);

	if (call == __NR_SCMP_ERROR)
		return 0;
	return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, !!condition, condition);
}

static int allow_all(scmp_filter_ctx filter, bool wanted, const char *const *names)
{
	int ret = 0;

	for (; wanted && !ret && *names; names++)
		ret = allow(filter, *names, NULL);
	return ret;
}

static int allow_family(scmp_filter_ctx filter, bool wanted, int family)
{
	return wanted ? allow(filter, "socket", &SCMP_A0(SCMP_CMP_EQ, family, 0)) : 0;
}

static int allow_devices(scmp_filter_ctx filter)
{
	static const unsigned int questions[] = {
		NS_GET_OWNER_UID, NS_GET_PARENT, NS_GET_USERNS, SIOCGSKNS,
	};
	int ret = allow_all(filter, true, for_devices) ?: allow_family(filter, true, AF_NETLINK);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(questions); i++)
		ret = allow(filter, "ioctl", &SCMP_A1(SCMP_CMP_EQ, questions[i], 0));
	return ret;
}

static int filter_calls(unsigned int rights, struct error *err)
{
	/* Other calls fail and do not kill: on a reload, name services try sockets before files. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	struct scmp_arg_cmp no_exec = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
	int family = rights & SANDBOX_NETWORK ? hornet_family() : -1;
	int ret = filter ? 0 : -ENOMEM;

	ret = ret ?: allow_all(filter, true, allowed) ?:
	      allow_all(filter, !(rights & SANDBOX_PARENT), for_loops) ?:
	      allow_all(filter, rights & SANDBOX_FILES, for_files) ?:
	      allow_all(filter, rights & (SANDBOX_NETWORK | SANDBOX_LOCAL), for_clients) ?:
	      allow_all(filter, rights & SANDBOX_SERVER, for_servers) ?:
	      allow_all(filter, rights & SANDBOX_ANSWER, for_answers) ?:
	      allow_all(filter, rights & SANDBOX_DATABASE, for_databases) ?:
	      allow_all(filter, rights & SANDBOX_PARENT, for_parents) ?:
	      allow_all(filter, rights & SANDBOX_TPM, for_tpms) ?:
	      (rights & SANDBOX_DEVICES ? allow_devices(filter) : 0) ?:
	      allow_family(filter, rights & SANDBOX_LOCAL, AF_UNIX) ?:
	      allow_family(filter, rights & SANDBOX_NETWORK, AF_INET) ?:
	      allow_family(filter, rights & SANDBOX_NETWORK, AF_INET6) ?:
	      allow_family(filter, family >= 0, family);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(allowed_without_exec); i++)
		ret = allow(filter, allowed_without_exec[i], &no_exec);
	if (!ret)
		ret = seccomp_load(filter);
	seccomp_release(filter);
	if (ret)
		error_format(err, "no seccomp filter (%s); the kernel needs CONFIG_SECCOMP_FILTER",
			     strerror(-ret));
	return ret;
}

int sandbox_enter(const char *user, unsigned int rights, struct error *err)
{
	return drop_privilege(user, err) ?: filter_calls(rights, err);
}

/* It signals a child of another user, and charon's socket may belong to a third. */
int sandbox_enter_parent(bool devices, struct error *err)
{
	return keep_capabilities(1U << CAP_KILL | 1U << CAP_DAC_OVERRIDE |
				 (devices ? 1U << CAP_NET_ADMIN : 0), err) ?:
	       filter_calls(SANDBOX_PARENT | SANDBOX_LOCAL | (devices ? SANDBOX_DEVICES : 0), err);
}

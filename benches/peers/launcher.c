/* The least that counts a command's task-clock and page-faults: the floor under `pmukit stat`. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static const int events[] = {PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_PAGE_FAULTS};
    int counters[2], status;
    for (int n = 0; n < 2; n++) {
        struct perf_event_attr attr = {
            .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = events[n],
            .disabled = 1, .inherit = 1, .enable_on_exec = 1, .exclude_kernel = getuid() != 0,
        };
        counters[n] = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (counters[n] < 0 || argc < 2) return 1;
    }
    if (fork() == 0) {
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    if (wait(&status) < 0) return 1;
    for (int n = 0; n < 2; n++) {
        unsigned long long count;
        if (read(counters[n], &count, sizeof count) != sizeof count || count == 0) return 1;
        fprintf(stderr, "%llu\n", count);
    }
    return status != 0;
}

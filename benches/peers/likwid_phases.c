/* What likwid-perfctr does to count two events on one CPU, with each phase announced. */
#include <likwid.h>
#include <stdio.h>

int main(void) {
    int cpu = 0;
    fputs("phase open\n", stderr);
    if (init_configuration()) return 1;
    HPMmode(ACCESSMODE_DIRECT);
    if (topology_init() || numa_init()) return 1;
    affinity_init();
    if (perfmon_init(1, &cpu)) return 1;
    int set = perfmon_addEventSet("RETIRED_INSTRUCTIONS:PMC0,RETIRED_BRANCH_INSTR:PMC1");
    if (set < 0 || perfmon_setupCounters(set)) return 1;
    fputs("phase start\n", stderr);
    if (perfmon_startCounters()) return 1;
    fputs("phase read\n", stderr);
    if (perfmon_readCounters()) return 1;
    fputs("phase stop\n", stderr);
    if (perfmon_stopCounters() || perfmon_getResult(set, 0, 0) <= 0) return 1;
    fputs("phase close\n", stderr);
    perfmon_finalize();
    fputs("phase done\n", stderr);
}

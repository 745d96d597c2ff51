/* Puts libpfm's public API on standard input and output, for the PMU that LIBPFM_FORCE_PMU names.
 *
 * It first prints an `event NAME CODE` line for each event, each followed by its `mask NAME CODE
 * IS_DEFAULT` lines, and then an empty line. After that it answers each event string with libpfm's
 * status and, if that is 0, the event select, the extra register and the string in full. */

#include <inttypes.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int list(const char *wanted) {
    pfm_pmu_t id;
    pfm_for_all_pmus(id) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm_get_pmu_info(id, &pmu) || !pmu.is_present || strcmp(pmu.name, wanted))
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm_get_event_info(index, PFM_OS_NONE, &event))
                return 1;
            printf("event %s %" PRIx64 "\n", event.name, event.code);
            for (int n = 0; n < event.nattrs; n++) {
                pfm_event_attr_info_t mask = {.size = sizeof mask};
                if (pfm_get_event_attr_info(index, n, PFM_OS_NONE, &mask))
                    return 1;
                if (mask.type == PFM_ATTR_UMASK)
                    printf("mask %s %" PRIx64 " %d\n", mask.name, mask.code, mask.is_dfl);
            }
        }
        puts("");
        return 0;
    }
    return 1;
}

static void encode(const char *string) {
    uint64_t codes[4] = {0};
    char *full = NULL;
    pfm_pmu_encode_arg_t arg = {.codes = codes, .fstr = &full, .size = sizeof arg, .count = 4};
    int status = pfm_get_os_event_encoding(string, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &arg);
    if (status)
        printf("%d\n", status);
    else
        printf("0 %" PRIx64 " %" PRIx64 " %s\n", codes[0], codes[1], full);
    free(full);
}

int main(int argc, char **argv) {
    char line[1024];
    if (argc != 2 || pfm_initialize() || list(argv[1]))
        return 1;
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        encode(line);
    }
    return 0;
}

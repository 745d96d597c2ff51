/* The instructions between two of PAPI's reads, at the least. */
#include <papi.h>
#include <stdio.h>

int main(void) {
    int set = PAPI_NULL;
    long long before, after, least = -1;
    if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT || PAPI_create_eventset(&set) ||
        PAPI_add_event(set, PAPI_TOT_INS) || PAPI_start(set))
        return 1;
    for (int n = 0; n < 20; n++) {
        if (PAPI_read(set, &before) | PAPI_read(set, &after)) return 1;
        if (least < 0 || after - before < least) least = after - before;
    }
    printf("region PAPI %lld\n", least);
}

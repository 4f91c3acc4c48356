/* Has the guest forget inodes when its file server runs short of descriptors. */
#pragma once

void sbx_share_watch_pressure(void);
